<?php

declare(strict_types=1);

namespace Lockstorm;

use Closure;

/** The lock under test. Whatever it throws is an unknown outcome. */
final class Library
{
    /**
     * @param string $version Its name and version.
     * @param list<string> $capabilities
     * @param Closure(string, int): ?Hold $acquire Takes a key and the milliseconds to wait.
     *     Returns null if the lock stayed busy.
     * @param list<string> $permanentKeys
     */
    public function __construct(
        public string $version,
        public array $capabilities,
        public Closure $acquire,
        public array $permanentKeys = [],
    ) {
    }
}
