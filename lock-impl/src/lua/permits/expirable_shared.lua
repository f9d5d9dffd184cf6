-- Shared by the expirable semaphore's scripts. A claim's last two ARGV: how many permits, and the
-- first 12 of the 16 bytes of each one's id.
local function each_permit(action)
  local total = 0
  for index = 1, tonumber(ARGV[#ARGV - 1]) do
    total = total + action(ARGV[#ARGV] .. struct.pack('>I4', index))
  end
  return total
end

local function holds_all()
  return each_permit(function(id)
    return (tonumber(redis.call('ZSCORE', KEYS[2], id)) or 0) > now and 0 or 1
  end) == 0
end

-- Returns how many were new.
local function lease_all(millis)
  return each_permit(function(id)
    return redis.call('ZADD', KEYS[2], now + millis, id)
  end)
end

local function reclaim_expired(publish, channel)
  add_permits(redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now), publish, channel)
end
