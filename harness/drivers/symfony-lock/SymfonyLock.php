<?php

declare(strict_types=1);

namespace Lockstorm;

use Redis;
use RedisCluster;
use RedisException;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Symfony\Component\Lock\LockFactory;
use Symfony\Component\Lock\LockInterface;
use Symfony\Component\Lock\Store\CombinedStore;
use Symfony\Component\Lock\Store\RedisStore;
use Symfony\Component\Lock\Strategy\ConsensusStrategy;

/** Symfony's `RedisStore` on phpredis, or a `CombinedStore` of one for each independent server. */
final class SymfonyLock
{
    private const SETUPS = ['reentrant standalone', 'reentrant cluster', 'redlock independent'];

    /** @var array<string, Redis> By URL. */
    private array $servers = [];
    private ?LockFactory $factory = null;
    private StoreErrors $errors;
    /** Zero leaves PHP's `default_socket_timeout` in force. */
    private float $timeout;

    /** @param array<string, mixed> $init */
    private function __construct(private array $init)
    {
        $this->errors = new StoreErrors();
        $this->timeout = (float) ($init['options']['socket_timeout'] ?? 0);
    }

    public static function version(): string
    {
        $version = Project::version('symfony/lock', 'symfony/symfony');
        return "Symfony Lock $version, phpredis " . phpversion('redis');
    }

    /** @param array<string, mixed> $init */
    public static function connect(array $init): ?Library
    {
        if (!in_array("{$init['lock']} {$init['topology']}", self::SETUPS, true)) {
            return null;
        }
        $capabilities = [
            'deadline',
            'extend',
            'release-again',
            'release-stale',
            'unconfirmed-release',
            'waits-without-limit',
            'no-subscribe',
        ];
        $self = new self($init);
        $acquire = fn (string $key): ?Hold => $self->acquire($key);
        return new Library(self::version(), $capabilities, $acquire);
    }

    private function acquire(string $key): ?Hold
    {
        $this->factory ??= $this->createFactory();
        $this->reconnect();
        $lock = $this->factory->createLock($key, $this->init['lease_ms'] / 1000);
        $this->errors->forget();
        if (!$lock->acquire()) {
            $this->errors->throwUnlessRefused();
            return null;
        }
        return new Hold(
            release: function () use ($lock): bool {
                $lock->release();
                return true;
            },
            remainingMs: fn (): float => $lock->getRemainingLifetime() * 1000,
            extend: fn (int $leaseMs): bool => $this->refresh($lock, $leaseMs),
        );
    }

    private function refresh(LockInterface $lock, int $leaseMs): bool
    {
        try {
            $lock->refresh($leaseMs / 1000);
            return true;
        } catch (LockConflictedException) {
            // After errors too, a CombinedStore has deleted the lock, and says so in this way.
            return false;
        }
    }

    private function createFactory(): LockFactory
    {
        ['nodes' => $nodes, 'topology' => $topology, 'options' => $options] = $this->init;
        if ($topology === 'cluster') {
            $seeds = str_replace('redis://', '', $nodes);
            $clients = [new RedisCluster(null, $seeds, $this->timeout, $this->timeout)];
        } else {
            $clients = array_map(fn (string $url) => $this->servers[$url] = new Redis(), $nodes);
        }
        $ttl = isset($options['initial_ttl']) ? [(float) $options['initial_ttl']] : [];
        $stores = array_map(fn (object $client) => new RedisStore($client, ...$ttl), $clients);
        if ($topology !== 'independent') {
            return new LockFactory($stores[0]);
        }
        $combined = new CombinedStore($stores, new ConsensusStrategy());
        $combined->setLogger($this->errors);
        return new LockFactory($combined);
    }

    /** phpredis gives a lost server up for good, but an application's next request connects anew. */
    private function reconnect(): void
    {
        foreach ($this->servers as $url => $redis) {
            ['host' => $host, 'port' => $port] = parse_url($url);
            try {
                if (!$redis->isConnected()) {
                    $redis->connect($host, $port, $this->timeout, null, 0, $this->timeout);
                }
            } catch (RedisException $error) {
                // A CombinedStore does without a minority.
                if (count($this->servers) === 1) {
                    throw $error;
                }
            }
        }
    }
}
