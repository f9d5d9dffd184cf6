<?php

// A whole driver, on phpredis. Put your own lock in place of the SET and the EVAL.

declare(strict_types=1);

use Lockstorm\{Hold, Library, Loop};

require __DIR__ . '/lockstorm.php';

Loop::serve(function (array $init): ?Library {
    if ($init['lock'] !== 'reentrant' || $init['topology'] !== 'standalone') {
        return null;
    }
    $server = parse_url($init['nodes'][0]);
    $redis = new Redis();
    $acquire = function (string $key) use ($init, $server, $redis): ?Hold {
        $redis->isConnected() || $redis->connect($server['host'], $server['port'], 1, null, 0, 1);
        $owner = bin2hex(random_bytes(16));
        if (!$redis->set($key, $owner, ['nx', 'px' => $init['lease_ms']])) {
            return null;
        }
        $release = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1])";
        return new Hold(fn (): bool => $redis->eval($release, [$key, $owner], 1) === 1);
    };
    // This lock has no wait with a limit, so the harness asks for one try at a time.
    return new Library('sample 1', ['waits-without-limit', 'no-subscribe'], $acquire);
});
