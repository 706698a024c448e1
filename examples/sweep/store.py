"""What the refund applications share: approvals and refunds in SQLite, and a fraud check."""

import asyncio
import sqlite3


class Store:
    def __init__(self, approved):
        self.db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self.db.executescript("create table approvals(id); create table refunds(id);")
        self.db.execute("insert into approvals values (?)", [approved])

    def is_approved(self, order):
        return bool(self.db.execute("select 1 from approvals where id = ?", [order]).fetchall())

    def revoke(self, order):
        self.db.execute("delete from approvals where id = ?", [order])

    def refund(self, order):
        self.db.execute("insert into refunds values (?)", [order])

    def refund_if_approved(self, order):
        """One statement, so that no revocation fits between the check and the write."""
        sql = "insert into refunds select id from approvals where id = ?"
        return self.db.execute(sql, [order]).rowcount > 0

    def count_refunds(self):
        return self.db.execute("select count(*) from refunds").fetchone()[0]


def fraud_check(order):
    """Stands in for a call to another service."""
    return asyncio.sleep(0.02)
