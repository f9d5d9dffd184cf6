-- KEYS[3]: latch (optional). The last ARGV: the number of permits to return.
-- Replies {1, 0} if the owner had a receipt and the semaphore still exists. Otherwise it adds
-- nothing, so that a release cannot create permits.
lock = KEYS[2]
local held = remove_owner(KEYS[3])
held = held * redis.call('EXISTS', KEYS[1])
add_permits(held * tonumber(ARGV[#ARGV]), publish, channel)
return {held, 0}
