"""Exits with 1 if any payout was made more than once."""

import sys

from service import database

REPEATED = "SELECT payout, COUNT(*) FROM transfers GROUP BY payout HAVING COUNT(*) > 1"

repeated = database().execute(REPEATED).fetchall()
for payout, times in repeated:
    print(f"payout {payout} was paid {times} times")
sys.exit(1 if repeated else 0)
