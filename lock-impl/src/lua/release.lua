-- KEYS: lock, latch (optional). Replies {1, 0} if the owner held the lock.
local held = free(KEYS[2])
if held == 1 and publish ~= '' then
  -- A refused publish must not fail a release: waiters poll as well.
  redis.pcall(publish, channel, 0)
end
return {held, 0}
