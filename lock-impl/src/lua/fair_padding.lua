-- When a Redisson waiter is granted the lock or gives up, it takes its own wait off the timeout of
-- everyone behind it, and Redisson then evicts those whose timeouts have passed. So the timeout of
-- a waiter behind such waiters is its deadline plus a padding that covers their waits.

-- This is the default of Redisson's fairLockWaitTimeout.
local REDISSON_WAIT = 300000

-- The UUID in an owner id has version 8 only if it is this library's.
local function is_foreign(waiter)
  return string.sub(waiter, 15, 15) ~= '8'
end

local function padding_of(waiter)
  local deadline = score(deadlines, waiter)
  return deadline and math.max(0, (score(timeouts, waiter) or 0) - deadline) or 0
end

-- The padding for the last of `length` waiters: that of our nearest waiter ahead, plus one wait for
-- each foreign waiter in between. Shorter waits leave some padding over, which must not add up.
local function padding_for_last(length, waiter_timeout)
  local foreign, ahead = 0, redis.call('LINDEX', queue, -2)
  local previous = ahead
  while ahead and is_foreign(ahead) do
    foreign = foreign + 1
    ahead = redis.call('LINDEX', queue, -2 - foreign)
  end
  local inherited = ahead and padding_of(ahead) or 0
  if foreign == 0 then
    return inherited
  end
  local wait = math.max(REDISSON_WAIT, waiter_timeout)
  local counted = math.min(inherited + foreign * wait, (length - 1) * wait)
  -- A foreign waiter's timeout is the sum of the waits up to its own, which may be longer ones.
  return math.max(counted, (score(timeouts, previous) or 0) - now - waiter_timeout)
end

local function set_deadline(waiter, waiter_timeout, padding)
  redis.call('ZADD', timeouts, now + waiter_timeout + padding, waiter)
  if padding == 0 then
    redis.call('ZREM', deadlines, waiter)
    return
  end
  redis.call('ZADD', deadlines, now + waiter_timeout, waiter)
  -- Redisson evicts waiters without knowing of this key, so it has to expire.
  local lifetime = math.ceil(waiter_timeout + padding)
  redis.call('PEXPIRE', deadlines, math.max(lifetime, redis.call('PTTL', deadlines)))
end

-- A foreign waiter inherits the padding of those ahead, so a dead one would block the queue for
-- minutes. This wakes one whose turn has come, and leaves it only a short time to take the lock.
-- Returns its new deadline. The caller must be queued behind it, or the next foreign waiter would
-- count its own timeout from this short one.
local function call_up(waiter, deadline, waiter_timeout, publish, channel)
  if deadline <= now + waiter_timeout then
    return deadline
  end
  -- One that is not listening may be about to subscribe, or be subscribed on another node.
  local is_listening = wake_waiter(waiter, publish, channel) ~= 0
  deadline = now + (is_listening and waiter_timeout or math.min(waiter_timeout, 1000))
  redis.call('ZADD', timeouts, deadline, waiter)
  return deadline
end
