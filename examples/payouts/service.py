"""The part that both payout services share: HTTP, SQLite, and a lock of redis-py for each payout."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from redis import Redis, RedisCluster, RedisError
from redis.exceptions import RedisClusterException
from redis.sentinel import Sentinel

LEASE_S = 2
BANK_DELAY_S = 0.04


def database() -> sqlite3.Connection:
    return sqlite3.connect(os.environ["PAYOUTS_DB"], timeout=30, isolation_level=None)


def wait_for_the_bank() -> None:
    time.sleep(BANK_DELAY_S)


def connect() -> Redis | RedisCluster:
    if "REDIS_URL" in os.environ:
        return Redis.from_url(os.environ["REDIS_URL"], socket_timeout=1)
    if "REDIS_NODES" in os.environ:
        first = os.environ["REDIS_NODES"].split(",")[0]
        return RedisCluster.from_url(f"redis://{first}", socket_timeout=1)
    addresses = (address.split(":") for address in os.environ["REDIS_SENTINELS"].split(","))
    sentinel = Sentinel([(host, int(port)) for host, port in addresses], socket_timeout=1)
    primary: Redis = sentinel.master_for(os.environ["REDIS_MASTER"])
    return primary


def serve(pay: Callable[[sqlite3.Connection, int], None]) -> None:
    """Answers `POST /ID` by calling `pay` under that payout's lock."""
    redis = connect()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            payout, status = int(self.path.strip("/")), HTTPStatus.OK
            lock = redis.lock(f"payouts:lock:{payout}", timeout=LEASE_S, blocking_timeout=5)
            try:
                with lock, closing(database()) as db:
                    pay(db, payout)
            except (RedisError, RedisClusterException):
                status = HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.end_headers()

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
