"""The lock is right, and its use is not: nothing stops a holder whose lock has gone."""

import sqlite3

from service import serve, wait_for_the_bank


def pay(db: sqlite3.Connection, payout: int) -> None:
    if not db.execute("SELECT 1 FROM transfers WHERE payout = ?", [payout]).fetchall():
        wait_for_the_bank()
        db.execute("INSERT INTO transfers VALUES (?)", [payout])


if __name__ == "__main__":
    serve(pay)
