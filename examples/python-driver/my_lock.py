"""A hand-written Redis lock, with a common bug. docs/tutorials/test-your-lock.md finds it."""

import uuid

from redis import Redis


class Lock:
    def __init__(self, redis: Redis, name: str, lease_ms: int) -> None:
        self.redis, self.name, self.lease_ms = redis, name, lease_ms
        self.owner = uuid.uuid4().hex.encode()

    def try_acquire(self) -> bool:
        return bool(self.redis.set(self.name, self.owner, nx=True, px=self.lease_ms))

    def release(self) -> bool:
        if self.redis.get(self.name) != self.owner:
            return False
        return bool(self.redis.delete(self.name))
