-- Gives up the lock, or a place in line. KEYS[4]: latch (optional).
-- Replies {1, 0} if the owner held the lock.
local held = free(KEYS[4])
local left_line = dequeue(owner)
if (held == 1 or left_line) and redis.call('EXISTS', lock) == 0 then
  wake_first_waiter(publish, channel)
end
return {held, 0}
