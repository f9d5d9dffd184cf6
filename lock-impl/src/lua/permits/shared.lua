-- Shared by both semaphores' scripts. KEYS: the available permits, then their receipts or deadlines.
local function available()
  local stored = redis.call('GET', KEYS[1]) or '0'
  if not string.match(stored, '^%-?%d+$') then
    error(redis.error_reply('WRONGTYPE the key does not hold a number of permits'))
  end
  return tonumber(stored)
end

local function copy_ttl()
  local remaining = redis.call('PTTL', KEYS[1])
  if remaining > 0 then
    redis.call('PEXPIRE', KEYS[2], remaining)
  end
end

-- A refused publish must not fail a release: waiters poll as well.
local function add_permits(count, publish, channel)
  if count ~= 0 then
    redis.pcall(publish, channel, redis.call('INCRBY', KEYS[1], count))
  end
end

-- This checks the key's type before anything is written, since a script is not rolled back.
available()
