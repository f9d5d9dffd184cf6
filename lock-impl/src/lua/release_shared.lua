-- Shared by the release scripts.
-- ARGV: owner, channel, publish command ('' to publish nothing), latch lifetime in ms.
local lock, owner, channel, publish = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

-- The latch is a short-lived key that makes a late acquire by this owner fail. It is passed only
-- when such an acquire may still be in flight.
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
