-- KEYS[3]: latch (optional). The last ARGV: how many to give back.
-- Replies {1, 0} if the owner had a receipt. Without one nothing is added, so none is minted.
lock = KEYS[2]
local held = free(KEYS[3])
give_back(held * tonumber(ARGV[#ARGV]), publish, channel)
return {held, 0}
