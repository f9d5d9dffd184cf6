"""redis-py's clients for each topology, with the library's own defaults."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

import redis
import redis.sentinel

from serve import Json, settings


def connect_all(init: Json) -> list[Any]:
    """One client, or one for each of the independent servers."""
    timeouts = settings(init, "socket_timeout", "socket_connect_timeout")
    nodes: list[Any] = [(url.hostname, url.port) for url in map(urlsplit, init["nodes"])]
    if init["topology"] == "sentinel":
        sentinel: Any = redis.sentinel.Sentinel
        return [sentinel(nodes, **timeouts).master_for(init["master_name"])]
    if init["topology"] == "cluster":
        cluster: Any = redis.cluster
        startup_nodes = [cluster.ClusterNode(host, port) for host, port in nodes]
        return [cluster.RedisCluster(startup_nodes=startup_nodes, **timeouts)]
    return [redis.Redis(host, port, **timeouts) for host, port in nodes]
