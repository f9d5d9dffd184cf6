<?php

// A driver requires this one file.

declare(strict_types=1);

require_once __DIR__ . '/Hold.php';
require_once __DIR__ . '/Library.php';
require_once __DIR__ . '/Loop.php';
require_once __DIR__ . '/Project.php';
