-- ARGV: the amount. The sum is read back as text, since Lua's numbers have only 53 bits.
redis.call('INCRBY', KEYS[1], ARGV[1])
return {1, 0, redis.call('GET', KEYS[1])}
