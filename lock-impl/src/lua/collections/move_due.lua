-- KEYS: destination, due times, pending list. Replies {1, ms until the next is due}, or {0, 0}.
-- An item leaves one place and enters the other in one script, so a mover may die at any time.
redis.call('LLEN', KEYS[3])
for _, entry in ipairs(redis.call('ZRANGE', KEYS[2], '-inf', now, 'BYSCORE', 'LIMIT', 0, 100)) do
  -- One byte for the length of its id, that id, and eight for the length of its payload.
  redis.call('RPUSH', KEYS[1], string.sub(entry, (string.byte(entry) or 0) + 10))
  redis.call('ZREM', KEYS[2], entry)
  redis.call('LREM', KEYS[3], 1, entry)
end
local due = redis.call('ZRANGE', KEYS[2], 0, 0, 'WITHSCORES')[2]
return due and {1, math.max(0, tonumber(due) - now)} or {0, 0}
