-- KEYS: lock, token counter.
-- ARGV: owner, token, 'true' if a counter equal to the token can only be this owner's write.
-- Replies {1, 0} if the token is stored. A server accepts each token from one owner only, so two
-- owners cannot both win a majority for it.
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return {0, 0}
end
local counter, token = tonumber(redis.call('GET', KEYS[2])) or 0, tonumber(ARGV[2])
if counter > token or (counter == token and ARGV[3] ~= 'true') then
  return {0, 0}
end
redis.call('SET', KEYS[2], ARGV[2])
return {1, 0}
