-- Shared by the acquire scripts.
-- ARGV: owner, lease in ms, token rule ('none', 'next' or 'peek'), then the script's own.
local lock, owner, lease, token_rule = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

-- A release that overtook this acquire left the latch, so the caller is gone.
local function is_withdrawn(latch)
  return latch ~= nil and redis.call('EXISTS', latch) == 1
end

local function require_release_rights()
  if not (redis.acl_check_cmd('PEXPIRE', lock, '1') and redis.acl_check_cmd('HDEL', lock, owner)) then
    error(redis.error_reply('NOPERM a lock needs the PEXPIRE and HDEL commands to end'))
  end
end

-- Whatever can fail comes before the lock is written, since a script is not rolled back.
local function grant(counter, resent)
  require_release_rights()
  local token = 0
  if token_rule == 'peek' or (token_rule == 'next' and resent) then
    token = redis.call('INCRBY', counter, 0)
  elseif token_rule == 'next' then
    token = redis.call('INCR', counter)
  end
  redis.call('HSETNX', lock, owner, '1')
  -- Always a write, so that a WAIT after a resend has something to wait for.
  redis.call('PEXPIRE', lock, lease)
  return token
end
