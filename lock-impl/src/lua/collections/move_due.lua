-- KEYS: destination, due times, pending list. Replies {1, ms until the next is due}, or {0, 0}.
-- An item is removed and pushed in one script, so a client that dies cannot lose or repeat it.
redis.call('LLEN', KEYS[3])
for _, entry in ipairs(redis.call('ZRANGE', KEYS[2], '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)) do
  -- The payload follows a 1-byte id length, the id, and an 8-byte payload length.
  redis.call('RPUSH', KEYS[1], string.sub(entry, (string.byte(entry) or 0) + 10))
  redis.call('ZREM', KEYS[2], entry)
  redis.call('LREM', KEYS[3], 1, entry)
end
local due = redis.call('ZRANGE', KEYS[2], 0, 0, 'WITHSCORES')[2]
return due and {1, math.max(0, tonumber(due) - now)} or {0, 0}
