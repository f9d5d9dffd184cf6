-- KEYS[3]: latch (optional). The last ARGV: how many. Replies {1, 0}, or {0, -1}.
local count = tonumber(ARGV[#ARGV])
if is_withdrawn(KEYS[3]) then
  return {0, 0}
end
local resent = redis.call('HEXISTS', KEYS[2], owner) == 1
if not resent and available() < count then
  return {0, -1}
end
-- Always a write, so that a WAIT after a resend has something to wait for.
redis.call('HSET', KEYS[2], owner, count)
redis.call('INCRBY', KEYS[1], resent and 0 or -count)
copy_ttl()
return {1, 0}
