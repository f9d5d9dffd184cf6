-- ARGV: 'count' or 'ttl'; 'read' or 'write'. Replies {1, that number} if that side is held.
local fields, count, longest = redis.call('HGETALL', KEYS[1]), 0, 0
for index = 1, #fields, 2 do
  local field, own = fields[index], tonumber(fields[index + 1]) or 0
  if field ~= 'mode' and is_writer(field) == (ARGV[2] == 'write') then
    local lease = is_writer(field) and redis.call('PTTL', KEYS[1]) or reader_lease(field, own)
    if lease ~= 0 then
      count, longest = count + own, lease < 0 and lease or math.max(longest, lease)
    end
  end
end
return {count > 0 and 1 or 0, ARGV[1] == 'ttl' and longest or count}
