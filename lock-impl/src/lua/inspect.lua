-- KEYS: lock. ARGV: 'count' or 'ttl'. Replies {1, that number} if the lock is held.
local counts = redis.call('HVALS', KEYS[1])
if #counts == 0 then
  return {0, 0}
elseif ARGV[1] == 'ttl' then
  return {1, redis.call('PTTL', KEYS[1])}
end
return {1, tonumber(counts[1]) or 1}
