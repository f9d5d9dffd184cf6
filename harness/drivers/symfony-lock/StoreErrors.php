<?php

declare(strict_types=1);

namespace Lockstorm;

use Psr\Log\AbstractLogger;
use Symfony\Component\Lock\Exception\LockConflictedException;
use Throwable;

/** A CombinedStore takes a server's error for a refusal. Only its log tells the two apart. */
final class StoreErrors extends AbstractLogger
{
    private bool $wasRefused = false;
    private ?Throwable $error = null;

    /**
     * @param mixed $level
     * @param string|\Stringable $message
     * @param array<string, mixed> $context
     */
    public function log($level, $message, array $context = []): void
    {
        $exception = $context['exception'] ?? null;
        if ($exception instanceof LockConflictedException) {
            $this->wasRefused = true;
        } else {
            $this->error ??= $exception;
        }
    }

    public function forget(): void
    {
        [$this->wasRefused, $this->error] = [false, null];
    }

    public function throwUnlessRefused(): void
    {
        if ($this->error !== null && !$this->wasRefused) {
            throw $this->error;
        }
    }
}
