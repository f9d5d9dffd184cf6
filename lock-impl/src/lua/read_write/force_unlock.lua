-- ARGV: channel, publish command, 'read' or 'write'. Replies {1, 0} if that side was held.
if redis.call('HGET', KEYS[1], 'mode') ~= ARGV[3] then
  return {0, 0}
end
redis.call('DEL', KEYS[1])
redis.pcall(ARGV[2], ARGV[1], ARGV[3] == 'write' and 1 or 0)
return {1, 0}
