-- As change_string.lua, for the field ARGV[3] of a hash.
-- ARGV[4..6]: publish command, channel and message, if there are near caches to invalidate.
local stored = redis.call('HGET', KEYS[1], ARGV[3])
if ARGV[1] ~= '*' and ARGV[1] ~= (stored and '=' .. stored or '-') then
  return {0, 0}
end
-- The publish comes first, so that a refused one prevents the write. The script is atomic, so no
-- client can read between the two.
if ARGV[4] then
  redis.call(ARGV[4], ARGV[5], ARGV[6])
end
if ARGV[2] == '-' then
  redis.call('HDEL', KEYS[1], ARGV[3])
else
  redis.call('HSET', KEYS[1], ARGV[3], string.sub(ARGV[2], 2))
end
return {1, stored and 1 or 0}
