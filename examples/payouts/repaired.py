"""The store refuses a second transfer, so the lock only saves work."""

import sqlite3

from service import serve, wait_for_the_bank

UNLESS_PAID = """
    INSERT INTO transfers SELECT :id WHERE NOT EXISTS (SELECT 1 FROM transfers WHERE payout = :id)
"""


def pay(db: sqlite3.Connection, payout: int) -> None:
    if not db.execute("SELECT 1 FROM transfers WHERE payout = ?", [payout]).fetchall():
        wait_for_the_bank()
        db.execute(UNLESS_PAID, {"id": payout})


if __name__ == "__main__":
    serve(pay)
