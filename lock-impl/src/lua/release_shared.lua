-- Shared by the release scripts.
-- ARGV: owner, channel, publish command ('' to tell nobody), latch lifetime in ms.
local lock, owner, channel, publish = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

-- The latch is passed only when an acquire by this owner may still be on its way.
local function set_latch(latch)
  if latch then
    redis.call('SET', latch, 1, 'PX', ARGV[4])
  end
end

local function remove_owner(latch)
  local held = redis.call('HDEL', lock, owner)
  set_latch(latch)
  return held
end
