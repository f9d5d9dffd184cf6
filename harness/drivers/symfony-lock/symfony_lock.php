<?php

declare(strict_types=1);

use Lockstorm\{Loop, Project, SymfonyLock};
use Symfony\Component\Lock\LockFactory;

require __DIR__ . '/lockstorm.php';

Project::require(LockFactory::class);
require __DIR__ . '/StoreErrors.php';
require __DIR__ . '/SymfonyLock.php';

if (in_array('--version', $argv, true)) {
    echo SymfonyLock::version(), "\n";
} else {
    Loop::serve(fn (array $init) => SymfonyLock::connect($init));
}
