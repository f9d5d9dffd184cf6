"""Asks every copy for each payout, as retries and double clicks do."""

import itertools
import os
import random
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

PAYOUTS_A_SECOND = 10


def ask(port: int, payout: int) -> None:
    # A copy may be frozen or dead, and the others must still get their work.
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    with suppress(OSError, HTTPException), closing(connection):
        connection.request("POST", f"/{payout}")
        connection.getresponse()


ports = [int(port) for port in os.environ["LOCKSTORM_PORTS"].split(",")]
for payout in itertools.count(1):
    for port in random.sample(ports, len(ports)):
        threading.Thread(target=ask, args=(port, payout), daemon=True).start()
    time.sleep(1 / PAYOUTS_A_SECOND)
