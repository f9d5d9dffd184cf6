-- ARGV[1]: a command that fails on a key of another type, so that such a key is not deleted.
-- ARGV[2..4]: publish command, channel and message, if there are near caches to invalidate.
redis.call(ARGV[1], KEYS[1])
if ARGV[2] then
  redis.call(ARGV[2], ARGV[3], ARGV[4])
end
return {redis.call('UNLINK', KEYS[1]), 0}
