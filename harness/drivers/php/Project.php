<?php

declare(strict_types=1);

namespace Lockstorm;

use Composer\InstalledVersions;

/** Finds a library where the project in the current folder has it. */
final class Project
{
    private const AUTOLOADER = './vendor/autoload.php';

    /**
     * Loads Composer's packages. Only a project that has none gets those on the include path,
     * since they may be of another version. It ends the program if a class is missing.
     *
     * @param class-string ...$classes One class from each package that is needed.
     */
    public static function require(string ...$classes): void
    {
        $hasComposer = is_file(self::AUTOLOADER);
        foreach ($classes as $class) {
            $packaged = dirname(strtr($class, '\\', '/')) . '/autoload.php';
            $autoloader = $hasComposer ? self::AUTOLOADER : stream_resolve_include_path($packaged);
            if ($autoloader) {
                require_once $autoloader;
            }
            if (!class_exists($class)) {
                $place = $hasComposer ? self::AUTOLOADER : 'the include path';
                fwrite(STDERR, "$place has no $class\n");
                exit(1);
            }
        }
    }

    /** Returns the version of the first of these Composer packages that is installed. */
    public static function version(string ...$packages): string
    {
        foreach ($packages as $package) {
            $version = is_file(self::AUTOLOADER)
                ? self::composersVersion($package)
                : self::debiansVersion($package);
            if (preg_match('/\d+(\.\d+)+/', $version ?? '', $numbers)) {
                return $numbers[0];
            }
        }
        return 'of an unknown version';
    }

    private static function composersVersion(string $package): ?string
    {
        $isKnown = class_exists(InstalledVersions::class)
            && InstalledVersions::isInstalled($package);
        return $isKnown ? InstalledVersions::getPrettyVersion($package) : null;
    }

    private static function debiansVersion(string $package): ?string
    {
        $name = escapeshellarg('php-' . strtr($package, '/', '-'));
        return shell_exec("dpkg-query --show --showformat='\${Version}' $name 2>/dev/null") ?: null;
    }
}
