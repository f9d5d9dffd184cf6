-- KEYS: lock, token counter (unless the rule is 'none'), latch (optional).
-- Replies {1, token}, or {0, ms until the holder's lease ends}.
if withdrawn(KEYS[token_rule == 'none' and 2 or 3]) then
  return {0, 0}
end

local remaining = redis.call('PTTL', lock)
if remaining == -2 then
  return grant(KEYS[2], false)
elseif redis.call('HEXISTS', lock, owner) == 1 then
  return grant(KEYS[2], true)
end
return {0, remaining}
