-- KEYS[4]: token counter. KEYS[5]: latch (optional). ARGV[4]: ms to keep a place in line, or 0.
-- Replies with the token, or {0, ms until something may change}.
local patience = tonumber(ARGV[4])
if withdrawn(KEYS[5]) then
  return {0, 0}
end
if redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[4], true)
end

-- Before the sweep, so that a slow but live waiter does not evict itself.
local in_line = redis.call('ZSCORE', deadlines, owner)
if in_line then
  redis.call('ZADD', deadlines, now + patience, owner)
end

local first, first_deadline = first_live_waiter()
local remaining = redis.call('PTTL', lock)
if remaining == -2 and (first == nil or first == owner) then
  dequeue(owner)
  return grant(KEYS[4], false)
end

if patience > 0 and not in_line then
  redis.call('ZADD', deadlines, now + patience, owner)
  redis.call('RPUSH', queue, owner)
end
return {0, remaining == -2 and first_deadline - now or remaining}
