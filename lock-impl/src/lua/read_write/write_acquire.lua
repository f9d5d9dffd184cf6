-- As acquire.lua, for an owner that ends in ':write', with the counter and the latch one key later.
if is_withdrawn(KEYS[token_rule == 'none' and 3 or 4]) then
  return {0, 0}
end
local remaining, resent = redis.call('PTTL', lock), redis.call('HEXISTS', lock, owner) == 1
if remaining ~= -2 and not resent then
  return {0, remaining}
end
local reply = grant(KEYS[3], resent)
redis.call('HSETNX', lock, 'mode', 'write')
-- A copy that comes late must not cut short a read hold that this writer has taken since.
extend_ttl_to(remaining)
return reply
