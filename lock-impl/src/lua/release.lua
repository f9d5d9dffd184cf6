-- KEYS: lock, latch (optional).
-- Replies with the number of subscribers notified, or {0, 0} if the owner did not hold the lock.
if remove_owner(KEYS[2]) == 0 then
  return {0, 0}
end
-- A refused publish must not fail a release: waiters poll as well.
return publish ~= '' and tonumber(redis.pcall(publish, channel, '0')) or 0
