-- KEYS: lock. ARGV: channel, publish command. Replies {1, 0} if the lock was held.
-- HLEN fails on a key that is not a hash, so other data under the name is safe.
if redis.call('HLEN', KEYS[1]) == 0 then
  return {0, 0}
end
redis.call('DEL', KEYS[1])
redis.pcall(ARGV[2], ARGV[1], 0)
return {1, 0}
