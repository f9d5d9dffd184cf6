<?php

// Laravel's `Cache::lock` on phpredis. It polls, never renews, and counts in whole seconds.

declare(strict_types=1);

use Illuminate\Cache\RedisStore;
use Illuminate\Contracts\Cache\LockTimeoutException;
use Illuminate\Redis\RedisManager;
use Lockstorm\{Hold, Library, Loop, Project};

require __DIR__ . '/lockstorm.php';

Project::require(RedisStore::class, RedisManager::class);
$version = 'Laravel ' . Project::version('illuminate/cache', 'laravel/framework')
    . ', phpredis ' . phpversion('redis');
if (in_array('--version', $argv, true)) {
    exit("$version\n");
}

Loop::serve(function (array $init) use ($version): ?Library {
    if ($init['lock'] !== 'reentrant' || !in_array($init['topology'], ['standalone', 'cluster'])) {
        return null;
    }
    $address = fn (string $url): array => [
        'host' => parse_url($url, PHP_URL_HOST),
        'port' => parse_url($url, PHP_URL_PORT),
    ];
    $nodes = array_map($address, $init['nodes']);
    $config = $init['topology'] === 'cluster'
        ? ['clusters' => ['default' => $nodes]]
        : ['default' => $nodes[0]];
    if (isset($init['options']['socket_timeout'])) {
        $seconds = (float) $init['options']['socket_timeout'];
        $config['options'] = ['timeout' => $seconds, 'read_timeout' => $seconds];
    }
    $store = new RedisStore(new RedisManager(null, 'phpredis', $config));

    $acquire = function (string $key, int $waitMs) use ($store, $init): ?Hold {
        $lock = $store->lock($key, intdiv($init['lease_ms'], 1000));
        try {
            $isGranted = $waitMs > 0 ? $lock->block(intdiv($waitMs, 1000)) : $lock->get();
        } catch (LockTimeoutException) {
            return null;
        }
        return $isGranted ? new Hold(fn (): bool => $lock->release()) : null;
    };
    $capabilities = ['release-again', 'release-stale', 'waits-in-seconds', 'no-subscribe'];
    return new Library($version, $capabilities, $acquire);
});
