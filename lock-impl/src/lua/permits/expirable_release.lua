-- KEYS[3]: latch (optional). Replies {1, 0} if the owner held its permits.
local held = holds_all()
add_permits(each_permit(function(id)
  return redis.call('ZREM', KEYS[2], id)
end), publish, channel)
set_latch(KEYS[3])
return {held and 1 or 0, 0}
