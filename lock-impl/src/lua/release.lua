-- KEYS: lock, latch (optional).
-- Replies with the number of subscribers notified, or {0, 0} if the owner did not hold the lock.
-- A batch has each further lock in KEYS, and its owner and channel at the end of ARGV.
local function reply(held, channel)
  if held == 0 then
    return {0, 0}
  end
  -- A refused publish must not fail a release: waiters poll as well.
  return publish ~= '' and tonumber(redis.pcall(publish, channel, '0')) or 0
end

if #ARGV == 4 then
  return reply(remove_owner(KEYS[2]), channel)
end
local replies, KEYS, ARGV, try = {}, KEYS, ARGV, redis.pcall
for index = 1, #KEYS do
  local at = index == 1 and 1 or 2 * index + 1
  local held = try('HDEL', KEYS[index], ARGV[at])
  replies[index] = (held == 1 or held == 0) and reply(held, ARGV[at + 1])
end
return replies
