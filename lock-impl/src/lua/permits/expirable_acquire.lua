-- KEYS[3]: latch (optional). ARGV[4], ARGV[5]: channel, publish command.
-- Replies {1, 0}, or {0, ms until the first lease ends}.
if is_withdrawn(KEYS[3]) then
  return {0, 0}
end
reclaim_expired(ARGV[5], ARGV[4])
if not holds_all() and available() < tonumber(ARGV[#ARGV - 1]) then
  local first = redis.call('ZRANGE', KEYS[2], 0, 0, 'WITHSCORES')[2]
  return {0, first and tonumber(first) - now or -1}
end
redis.call('INCRBY', KEYS[1], 0 - lease_all(lease))
copy_ttl()
return {1, 0}
