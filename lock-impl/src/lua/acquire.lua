-- KEYS: lock, token counter (unless the rule is 'none'), latch (optional).
-- Replies with the token, or {0, ms until the holder's lease ends}.
-- A batch has each further lock's keys in KEYS, and its owner at the end of ARGV.
local function acquire(counter, latch, is_free)
  if is_free or redis.call('EXISTS', lock, latch or lock) == 0 then
    return grant(counter, false)
  elseif is_withdrawn(latch) then
    return {0, 0}
  elseif redis.call('HEXISTS', lock, owner) == 1 then
    return grant(counter, true)
  end
  return {0, redis.call('PTTL', lock)}
end

local width = token_rule == 'none' and 2 or 3
if #ARGV == 3 then
  return acquire(KEYS[2], KEYS[width])
end

-- Nearly always, one EXISTS shows that every lock is free. Without tokens, that has been tried.
local KEYS, ARGV, all_free, asked, replies = KEYS, ARGV, false, {}, {}
if width == 3 then
  local probed = {}
  for at = 1, #KEYS, 3 do
    probed[#probed + 1] = KEYS[at]
    probed[#probed + 1] = KEYS[at + 2]
  end
  all_free = redis.call('EXISTS', unpack(probed)) == 0
end
for index = 1, #KEYS / width do
  local last = index * width
  lock, owner = KEYS[last - width + 1], ARGV[index == 1 and 1 or index + 2]
  -- Two callers may want the same lock, and one caller's error must not reach the others.
  local ran, reply = pcall(acquire, KEYS[last - 1], KEYS[last], all_free and not asked[lock])
  asked[lock], replies[index] = true, ran and reply
end
return replies
