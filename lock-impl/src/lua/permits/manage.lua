-- For either semaphore. ARGV: action, number, channel, publish command, and for 'init' ms to live.
-- KEYS[2] is given for an expirable one only. Replies {1 or 0, a number}.
local action, number, channel, publish = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local leased = 0
if KEYS[2] then
  reclaim(publish, channel)
  leased = redis.call('ZCARD', KEYS[2])
end
local exists, before = redis.call('EXISTS', KEYS[1]) == 1, available()

if action == 'init' then
  if exists then
    return {0, 0}
  end
  redis.call('SET', KEYS[1], number)
  if ARGV[5] then
    redis.call('PEXPIRE', KEYS[1], ARGV[5])
  end
  redis.pcall(publish, channel, number)
elseif action == 'add' then
  give_back(number, publish, channel)
elseif action == 'total' then
  give_back(number - leased - before, publish, channel)
elseif action == 'drain' and before > 0 then
  redis.call('INCRBY', KEYS[1], -before)
end
return {1, action == 'leased' and leased or before}
