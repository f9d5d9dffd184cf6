<?php

declare(strict_types=1);

namespace Lockstorm;

use Closure;
use Throwable;

/**
 * Lockstorm's driver protocol, on standard input and output. PHP blocks, so it declares
 * `one-client-at-a-time`, and the harness starts a process for each client.
 */
final class Loop
{
    private const OK = ['type' => 'ok'];
    private const NOT_OWNER = ['type' => 'fail', 'error' => 'not-owner'];
    private const UNSUPPORTED = ['type' => 'fail', 'error' => 'unsupported'];

    private ?Library $library = null;
    /** @var array<string, list<Hold>> By key, the innermost last. */
    private array $held = [];
    /** @var array<string, list<Hold>> */
    private array $stale = [];
    /** @var array<string, list<Hold>> */
    private array $failed = [];
    private int|float $readAt = 0;

    private function __construct(private Closure $connect)
    {
    }

    /**
     * Serves requests until the input ends.
     *
     * @param Closure(array<string, mixed>): ?Library $connect Takes the `init` request. Returns
     *     null for a lock or a topology that the library lacks.
     */
    public static function serve(Closure $connect): void
    {
        // Neither a warning nor what a library prints may be taken for an answer.
        ob_start(function (string $text): string {
            fwrite(STDERR, $text);
            return '';
        }, 1);
        $loop = new self($connect);
        while (($line = fgets(STDIN)) !== false) {
            $loop->readAt = hrtime(true);
            $request = json_decode($line, true, flags: JSON_THROW_ON_ERROR);
            $answer = ['id' => $request['id']] + $loop->answer($request);
            fwrite(STDOUT, json_encode($answer, JSON_INVALID_UTF8_SUBSTITUTE) . "\n");
        }
    }

    /**
     * @param array<string, mixed> $request
     * @return array<string, mixed>
     */
    private function answer(array $request): array
    {
        $key = $request['key'] ?? '';
        try {
            return match ($request['op']) {
                'init' => $this->init($request),
                'acquire' => $this->acquire($key, $request['wait_ms']),
                'release' => $this->release($key, self::pop($this->held, $key)),
                'release-again' => $this->release($key, self::pop($this->failed, $key)),
                'release-stale' => $this->release($key, self::pop($this->stale, $key)),
                'set-aside' => $this->setAside($key),
                'extend' => $this->extend($key, $request['lease_ms']),
                'retire' => $this->retire(),
                default => self::UNSUPPORTED,
            };
        } catch (Throwable $error) {
            // The command may have run all the same.
            $type = $request['op'] === 'init' ? 'fail' : 'info';
            return ['type' => $type, 'error' => self::describe($error)];
        }
    }

    private static function describe(Throwable $error): string
    {
        $cause = $error->getPrevious();
        return $cause ? self::describe($cause) : $error::class . ': ' . $error->getMessage();
    }

    /** @param array<string, list<Hold>> $holds */
    private static function pop(array &$holds, string $key): ?Hold
    {
        return isset($holds[$key]) ? array_pop($holds[$key]) : null;
    }

    /**
     * @param array<string, mixed> $init
     * @return array<string, mixed>
     */
    private function init(array $init): array
    {
        $this->library = $init['version'] === 1 ? ($this->connect)($init) : null;
        return $this->library === null ? self::UNSUPPORTED : self::OK + [
            'capabilities' => [...$this->library->capabilities, 'one-client-at-a-time'],
            'permanent_keys' => $this->library->permanentKeys,
            'library_version' => $this->library->version,
        ];
    }

    /** @return array<string, mixed> */
    private function acquire(string $key, int $waitMs): array
    {
        $hold = ($this->library->acquire)($key, $waitMs);
        if ($hold === null) {
            return ['type' => 'fail', 'error' => 'busy'];
        }
        $this->held[$key][] = $hold;
        return self::OK + ['token' => $hold->token, 'valid_ms' => $this->validity($hold)];
    }

    private function validity(Hold $hold): ?float
    {
        // The age is read first, so that the sum errs early.
        $ageMs = (hrtime(true) - $this->readAt) / 1e6;
        return $hold->remainingMs ? $ageMs + ($hold->remainingMs)() : null;
    }

    /** @return array<string, mixed> */
    private function release(string $key, ?Hold $hold): array
    {
        if ($hold === null) {
            return self::NOT_OWNER;
        }
        $this->failed[$key] = [$hold];
        $wasOwner = ($hold->release)();
        unset($this->failed[$key]);
        return $wasOwner ? self::OK : self::NOT_OWNER;
    }

    /** @return array<string, mixed> */
    private function setAside(string $key): array
    {
        $hold = self::pop($this->held, $key);
        if ($hold === null) {
            return self::NOT_OWNER;
        }
        $this->stale[$key] = [$hold];
        return self::OK;
    }

    /** @return array<string, mixed> */
    private function extend(string $key, int $leaseMs): array
    {
        $hold = array_slice($this->held[$key] ?? [], -1)[0] ?? null;
        if ($hold !== null && $hold->extend === null) {
            return self::UNSUPPORTED;
        }
        $isOwner = $hold !== null && ($hold->extend)($leaseMs);
        return $isOwner ? self::OK + ['valid_ms' => $this->validity($hold)] : self::NOT_OWNER;
    }

    /**
     * Nothing renews in the background, so what the client held simply expires.
     *
     * @return array<string, mixed>
     */
    private function retire(): array
    {
        // A lock's destructor may throw, so all are forgotten before the first one runs.
        $forgotten = [$this->held, $this->stale, $this->failed];
        $this->held = $this->stale = $this->failed = [];
        unset($forgotten);
        return self::OK;
    }
}
