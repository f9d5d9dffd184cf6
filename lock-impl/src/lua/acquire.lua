-- KEYS: lock, token counter (unless the rule is 'none'), latch (optional).
-- Replies with the token, or {0, ms until the holder's lease ends}.
local latch = KEYS[token_rule == 'none' and 2 or 3]
if redis.call('EXISTS', lock, latch or lock) == 0 then
  return grant(KEYS[2], false)
elseif is_withdrawn(latch) then
  return {0, 0}
elseif redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[2], true)
end
return {0, redis.call('PTTL', lock)}
