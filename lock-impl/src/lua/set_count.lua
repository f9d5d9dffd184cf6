-- KEYS: lock. ARGV: owner, hold count. Replies {1, 0} if the owner holds the lock.
-- The count is absolute, so a resend changes nothing.
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return {0, 0}
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
return {1, 0}
