"""Pottery's `Redlock`. It polls, and never renews its lease."""

from __future__ import annotations

from typing import Any

from pottery import Redlock, ReleaseUnlockedLock

from clients import connect_all
from serve import Json, Library, Unsupported, serve

SETUPS = [("redlock", "independent"), ("reentrant", "standalone")]


def connect(init: Json) -> Library:
    if (init["lock"], init["topology"]) not in SETUPS:
        raise Unsupported
    masters = connect_all(init)

    def acquire(name: str, wait: float) -> Any:
        lock = Redlock(key=name, masters=masters, auto_release_time=init["lease_ms"] / 1000)
        granted = lock.acquire(timeout=wait) if wait else lock.acquire(blocking=False)
        return lock if granted else None

    return Library("pottery", ["no-subscribe"], acquire, ReleaseUnlockedLock)


serve(connect)
