"""Pottery's `Redlock`. It polls, and never renews its lease."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pottery import Redlock, ReleaseUnlockedLock

from clients import connect_all
from serve import Json, Library, Unsupported, serve

SETUPS = [("redlock", "independent"), ("reentrant", "standalone")]


@contextmanager
def servers_errors() -> Iterator[None]:
    """Raises a server's own error in place of pottery's, which may pass for `not-owner`."""
    try:
        yield
    except Exception as wrapper:
        for error in getattr(wrapper, "redis_errors", ()):
            raise error from wrapper
        raise


class Held:
    def __init__(self, lock: Redlock) -> None:
        self.lock = lock

    def release(self) -> None:
        with servers_errors():
            self.lock.release()


def connect(init: Json) -> Library:
    if (init["lock"], init["topology"]) not in SETUPS:
        raise Unsupported
    masters, lease = connect_all(init), init["lease_ms"] / 1000

    def acquire(name: str, wait: float) -> Any:
        # By default it takes servers that fail for servers that refuse.
        lock = Redlock(
            key=name, masters=masters, auto_release_time=lease, raise_on_redis_errors=True
        )
        began = time.monotonic()
        with servers_errors():
            granted = lock.acquire(timeout=wait) if wait else lock.acquire(blocking=False)
        # It also refuses when a majority has granted, but too late to leave any of the lease.
        if not granted and time.monotonic() - began > max(lease * 0.98, wait + 0.5):
            raise TimeoutError("the servers took a whole lease to answer")
        return Held(lock) if granted else None

    return Library("pottery", ["no-subscribe"], acquire, ReleaseUnlockedLock)


serve(connect)
