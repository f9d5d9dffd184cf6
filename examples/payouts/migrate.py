"""Creates the database."""

from service import database

database().executescript("""
    PRAGMA journal_mode = WAL;
    CREATE TABLE transfers (payout INTEGER);
    CREATE INDEX by_payout ON transfers (payout);
""")
