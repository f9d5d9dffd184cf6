-- ARGV: the head that the caller has decoded. Replies {1, 0}, or {0, 0} and any other head.
local head = redis.call('LINDEX', KEYS[1], 0)
if head ~= ARGV[1] then
  return {0, 0, head or nil}
end
redis.call('LPOP', KEYS[1])
return {1, 0}
