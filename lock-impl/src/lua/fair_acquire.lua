-- KEYS[5]: token counter. KEYS[6]: latch (optional).
-- ARGV[4]: the waiter timeout in ms, or 0 to leave the queue or stay out of it if refused.
-- ARGV[5], ARGV[6]: channel, publish command.
-- Replies with the token, or {0, ms until the lease or the first waiter's deadline ends}.
local waiter_timeout = tonumber(ARGV[4])
if is_withdrawn(KEYS[6]) then
  return {0, 0}
end
if redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[5], true)
end

local first, first_deadline, dropped = first_live_waiter(owner)
local remaining = redis.call('PTTL', lock)
if remaining == -2 and (first == nil or first == owner) then
  dequeue(owner)
  return grant(KEYS[5], false)
elseif remaining == -2 and dropped then
  wake_first_waiter(ARGV[6], ARGV[5])
end

local is_queued = score(timeouts, owner)
if is_queued and waiter_timeout == 0 then
  dequeue(owner)
elseif is_queued then
  set_deadline(owner, waiter_timeout, first == owner and 0 or padding_of(owner))
elseif waiter_timeout > 0 then
  local length = redis.call('RPUSH', queue, owner)
  set_deadline(owner, waiter_timeout, padding_for_last(length, waiter_timeout))
end
if remaining == -2 and waiter_timeout > 0 and is_foreign(first) then
  first_deadline = call_up(first, first_deadline, waiter_timeout, ARGV[6], ARGV[5])
end
return {0, remaining == -2 and first_deadline - now or remaining}
