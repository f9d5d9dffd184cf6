-- KEYS: destination, due times, pending list. ARGV: entry, delay in ms, channel.
-- Replies {1, 1 if it is now the first to fall due}.

-- LLEN fails on a key of another type, before anything is written.
redis.call('LLEN', KEYS[1])
redis.call('LLEN', KEYS[3])
-- The clock is rounded down, and an item must never be early.
local due = now + 1 + ARGV[2]
redis.call('ZADD', KEYS[2], due, ARGV[1])
redis.call('RPUSH', KEYS[3], ARGV[1])
if redis.call('ZRANGE', KEYS[2], 0, 0)[1] ~= ARGV[1] then
  return {1, 0}
end
redis.pcall('PUBLISH', ARGV[3], due)
return {1, 1}
