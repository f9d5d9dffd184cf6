-- Shared by the fair lock's scripts. KEYS: lock, queue, waiters' deadlines, then the script's own.
local queue, deadlines = KEYS[2], KEYS[3]

local function dequeue(waiter)
  redis.call('ZREM', deadlines, waiter)
  return redis.call('LREM', queue, 1, waiter) == 1
end

-- Drops dead waiters from the front. Returns the first live one and its deadline.
local function first_live_waiter()
  local waiter = redis.call('LINDEX', queue, 0)
  while waiter do
    local deadline = tonumber(redis.call('ZSCORE', deadlines, waiter)) or 0
    if deadline > now then
      return waiter, deadline
    end
    dequeue(waiter)
    waiter = redis.call('LINDEX', queue, 0)
  end
end

-- A refused publish must not fail a release: waiters poll as well.
local function wake_first_waiter(publish, channel)
  local waiter = first_live_waiter()
  if waiter then
    redis.pcall(publish, channel .. ':' .. waiter, 0)
  end
end
