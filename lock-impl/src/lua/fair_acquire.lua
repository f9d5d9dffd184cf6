-- KEYS[4]: token counter. KEYS[5]: latch (optional). ARGV[4]: ms to keep a place in line, or 0.
-- Replies with the token, or {0, ms until something may change}.
local waiter_timeout = tonumber(ARGV[4])
if is_withdrawn(KEYS[5]) then
  return {0, 0}
end
if redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[4], true)
end

-- Before the sweep, so that a slow but live waiter does not evict itself.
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
