-- For a reader. ARGV: owner, hold count. Replies {1, 0} if the owner holds the lock.
local owner, count, before = ARGV[1], tonumber(ARGV[2]), entries(ARGV[1])
local lease = reader_lease(owner, before)
if lease == 0 then
  return {0, 0}
end
mark(owner, count, lease)
for entry = count + 1, before do
  redis.call('DEL', marker(owner, entry))
end
redis.call('HSET', KEYS[1], owner, count)
return {1, 0}
