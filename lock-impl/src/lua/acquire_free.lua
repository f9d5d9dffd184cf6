-- Grants locks that need no token, if all are free. This comes before the shared helpers, since
-- defining those costs a fifth of a call. At any obstacle it leaves every lock to `acquire.lua`,
-- which takes those that were granted here for resends.
if ARGV[3] == 'none' and redis.call('EXISTS', unpack(KEYS)) == 0 then
  local KEYS, ARGV, may, try = KEYS, ARGV, redis.acl_check_cmd, redis.pcall
  local count = #ARGV - 2
  -- Two callers in a batch may want the same lock.
  local taken = count > 1 and {}
  for index = 1, count do
    local lock, owner = KEYS[2 * index - 1], ARGV[index == 1 and 1 or index + 2]
    if taken and taken[lock]
      or not (may('PEXPIRE', lock, '1') and may('HDEL', lock, owner))
      or try('HSETNX', lock, owner, '1') ~= 1 then
      break
    end
    redis.call('PEXPIRE', lock, ARGV[2])
    if index == count then
      return 0
    end
    taken[lock] = true
  end
end
