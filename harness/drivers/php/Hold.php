<?php

declare(strict_types=1);

namespace Lockstorm;

use Closure;

/** One grant. A closure returns false if the lock is not the caller's. */
final class Hold
{
    /**
     * @param Closure(): bool $release
     * @param ?Closure(): float $remainingMs For `deadline`: how long from now it may be trusted.
     * @param ?Closure(int): bool $extend For `extend`. It takes the new lease in milliseconds.
     * @param ?int $token For `tokens`.
     */
    public function __construct(
        public Closure $release,
        public ?Closure $remainingMs = null,
        public ?Closure $extend = null,
        public ?int $token = null,
    ) {
    }
}
