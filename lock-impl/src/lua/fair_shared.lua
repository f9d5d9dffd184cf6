-- Shared by the fair lock's scripts. KEYS: lock, queue, waiters' timeouts, the true deadlines of
-- waiters whose timeouts are padded, then the script's own.
local queue, timeouts, deadlines = KEYS[2], KEYS[3], KEYS[4]

local function score(key, waiter)
  return tonumber(redis.call('ZSCORE', key, waiter))
end

local function dequeue(waiter)
  if redis.call('ZREM', timeouts, waiter) == 1 then
    redis.call('ZREM', deadlines, waiter)
  end
  return redis.call('LREM', queue, 1, waiter) == 1
end

-- Drops dead waiters from the front. Returns the first live one, its deadline, and whether any was
-- dropped. The caller counts as live, so a slow waiter cannot evict itself.
local function first_live_waiter(caller)
  local waiter, dropped = redis.call('LINDEX', queue, 0), false
  while waiter do
    local deadline = score(deadlines, waiter) or score(timeouts, waiter) or 0
    if deadline > now or waiter == caller then
      return waiter, deadline, dropped
    end
    dequeue(waiter)
    waiter, dropped = redis.call('LINDEX', queue, 0), true
  end
end

-- Returns how many subscribers heard it, or the error if Redis refused to publish.
local function wake_waiter(waiter, publish, channel)
  return redis.pcall(publish, channel .. ':' .. waiter, 0)
end

-- A refused publish must not fail a release: waiters poll as well.
local function wake_first_waiter(publish, channel)
  local waiter = first_live_waiter()
  if waiter then
    wake_waiter(waiter, publish, channel)
  end
end
