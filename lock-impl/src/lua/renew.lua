-- KEYS: lock. ARGV: owner, lease in ms. Replies 1 if the owner holds the lock.
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return {0, 0}
end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
