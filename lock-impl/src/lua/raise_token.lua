-- KEYS: lock, token counter. ARGV: owner, token. Replies {1, 0} if the token was stored.
-- A server accepts each value once, so no two owners can both win a majority for it.
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return {0, 0}
end
if (tonumber(redis.call('GET', KEYS[2])) or 0) >= tonumber(ARGV[2]) then
  return {0, 0}
end
redis.call('SET', KEYS[2], ARGV[2])
return {1, 0}
