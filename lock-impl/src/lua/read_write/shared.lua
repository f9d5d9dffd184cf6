-- Shared by the read-write lock's scripts. KEYS: the hash, and one that is only named.
-- The last ARGV: the hash's name in braces.
local function is_writer(field)
  return string.sub(field, -6) == ':write'
end

local function marker(reader, entry)
  return ARGV[#ARGV] .. ':' .. reader .. ':rwlock_timeout:' .. entry
end

local function entries(holder)
  return tonumber(redis.call('HGET', KEYS[1], holder)) or 0
end

-- A reader's lease is that of its markers, since the hash lives as long as its longest reader.
local function reader_lease(reader, count)
  local longest = 0
  for entry = 1, count do
    longest = math.max(longest, redis.call('PTTL', marker(reader, entry)))
  end
  return longest
end

local function mark(reader, count, millis)
  for entry = 1, count do
    redis.call('SET', marker(reader, entry), 1, 'PX', millis)
  end
end

local function last_at_least(millis)
  redis.call('PEXPIRE', KEYS[1], math.max(millis, redis.call('PTTL', KEYS[1])))
end
