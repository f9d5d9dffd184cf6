-- KEYS[3]: latch (optional). The last ARGV: how many to give back.
-- Replies {1, 0} if the owner had a receipt from a semaphore that is still there. Otherwise
-- nothing is added, so none is minted.
lock = KEYS[2]
local held = remove_owner(KEYS[3])
held = held * redis.call('EXISTS', KEYS[1])
add_permits(held * tonumber(ARGV[#ARGV]), publish, channel)
return {held, 0}
