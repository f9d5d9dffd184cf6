-- As change_string.lua, for the field ARGV[3] of a hash.
-- ARGV[4..6]: publish command, channel and message, if there are caches to tell.
local stored = redis.call('HGET', KEYS[1], ARGV[3])
if ARGV[1] ~= '*' and ARGV[1] ~= (stored and '=' .. stored or '-') then
  return {0, 0}
end
-- A write that cannot be announced must not happen. Nobody can read in between.
if ARGV[4] then
  redis.call(ARGV[4], ARGV[5], ARGV[6])
end
if ARGV[2] == '-' then
  redis.call('HDEL', KEYS[1], ARGV[3])
else
  redis.call('HSET', KEYS[1], ARGV[3], string.sub(ARGV[2], 2))
end
return {1, stored and 1 or 0}
