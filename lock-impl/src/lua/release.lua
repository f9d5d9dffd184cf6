-- KEYS: lock, latch (optional). If the owner held the lock, replies with how many clients heard.
if remove_owner(KEYS[2]) == 0 then
  return {0, 0}
end
-- A refused publish must not fail a release: waiters poll as well.
return publish ~= '' and tonumber(redis.pcall(publish, channel, '0')) or 0
