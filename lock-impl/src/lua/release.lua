-- KEYS: lock, latch (optional). ARGV is as in `release_shared.lua`, whose helpers cost too much here.
-- Replies with the number of subscribers notified, or {0, 0} if the owner did not hold the lock.
-- A batch has each further lock in KEYS, and its owner and channel at the end of ARGV.
local KEYS, ARGV, try, publish = KEYS, ARGV, redis.pcall, ARGV[3]

if #ARGV == 4 then
  local held = redis.call('HDEL', KEYS[1], ARGV[1])
  if KEYS[2] then
    redis.call('SET', KEYS[2], 1, 'PX', ARGV[4])
  end
  -- A refused publish must not fail a release: waiters poll as well.
  return held == 0 and {0, 0} or publish ~= '' and tonumber(try(publish, ARGV[2], '0')) or 0
end

-- Starting from a copy saves growing the table.
local replies, all_zero = {unpack(KEYS)}, true
for index = 1, #KEYS do
  local at = index == 1 and 1 or 2 * index + 1
  local held, reply = try('HDEL', KEYS[index], ARGV[at]), false
  if held == 1 then
    reply = publish ~= '' and tonumber(try(publish, ARGV[at + 1], '0')) or 0
  elseif held == 0 then
    reply = {0, 0}
  end
  replies[index], all_zero = reply, all_zero and reply == 0
end
return all_zero and 0 or replies
