-- As force_unlock.lua, but it wakes the first waiter.
if redis.call('HLEN', KEYS[1]) == 0 then
  return {0, 0}
end
redis.call('DEL', KEYS[1])
wake_first_waiter(ARGV[2], ARGV[1])
return {1, 0}
