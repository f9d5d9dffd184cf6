-- KEYS[4]: token counter. KEYS[5]: latch (optional).
-- ARGV[4]: the waiter timeout in ms, or 0 to stay out of the queue.
-- Replies with the token, or {0, ms until the lease or the first waiter's deadline ends}.
local waiter_timeout = tonumber(ARGV[4])
if is_withdrawn(KEYS[5]) then
  return {0, 0}
end
if redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[4], true)
end

-- The deadline is renewed before dead waiters are dropped, so a slow waiter cannot evict itself.
local is_queued = redis.call('ZSCORE', deadlines, owner)
if is_queued then
  redis.call('ZADD', deadlines, now + waiter_timeout, owner)
end

local first, first_deadline = first_live_waiter()
local remaining = redis.call('PTTL', lock)
if remaining == -2 and (first == nil or first == owner) then
  dequeue(owner)
  return grant(KEYS[4], false)
end

if waiter_timeout > 0 and not is_queued then
  redis.call('ZADD', deadlines, now + waiter_timeout, owner)
  redis.call('RPUSH', queue, owner)
end
return {0, remaining == -2 and first_deadline - now or remaining}
