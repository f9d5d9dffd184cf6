<?php

// The worker of counter.py, on phpredis.

declare(strict_types=1);

$redis = new Redis();
$redis->connect(getenv('REDIS_HOST'), (int) getenv('REDIS_PORT'));
$file = getenv('LOCKSTORM_DIR') . '/numbers';
while (true) {
    $owner = bin2hex(random_bytes(8));
    if ($redis->set('counter:lock', $owner, ['nx', 'px' => 1000])) {
        $number = count(file($file));
        usleep(50_000);
        file_put_contents($file, "$number\n", FILE_APPEND);
        if ($redis->get('counter:lock') === $owner) {
            $redis->del('counter:lock');
        }
    }
    usleep(20_000);
}
