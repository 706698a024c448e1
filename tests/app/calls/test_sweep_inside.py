"""A check and an effect that one line makes, itself or through a library."""

import json
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

LIBRARY = """
import json, os

def export(approval, document, sent):
    if os.path.exists(approval):
        body = json.dumps(document)
        sent.append(len(body))
"""


@pytest.fixture
def in_file(tmp_path):
    def ask(sql):
        with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = OFF")
            return db.execute(sql).fetchall()

    ask("CREATE TABLE approvals (id)")
    ask("CREATE TABLE refunds (id)")

    class InFile:
        def __init__(self):
            self.db = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
            self.db.executescript("PRAGMA synchronous = OFF; INSERT INTO approvals VALUES (1)")

        def revoke(self):
            ask("DELETE FROM approvals")

        def effects(self):
            return len(ask("SELECT * FROM refunds"))

    return InFile


READ, PAY = "SELECT 1 FROM approvals LIMIT 1", "INSERT INTO refunds VALUES (?)"


def reads_and_pays(self):
    self.db.executemany(PAY, self.db.execute(READ).fetchall())


async def does_so_in_a_step(self):
    self.db.executemany(PAY, self.db.execute(READ).fetchall())


def approvals(db):
    return db.execute(READ).fetchall()


def asks_a_helper(self):
    self.db.executemany(PAY, approvals(self.db))


def pays_what_is_approved(self):
    self.db.execute(f"INSERT INTO refunds {READ}"), self.db.execute(READ).fetchall()


@pytest.mark.parametrize("run", [reads_and_pays, does_so_in_a_step, asks_a_helper])
def test_a_revocation_comes_between_two_requests_of_a_line(sweep, in_file, run):
    outcome = sweep(type("Refund", (in_file,), {"run": run})).outcome
    [reason] = [reason for case in outcome.cases for reason in case.reasons]
    assert outcome.exit_code == 1
    assert "in the middle of" in reason and "executemany" in reason


def test_one_statement_is_not_split_and_the_result_says_what_is_not(sweep, in_file):
    outcome = sweep(type("Refund", (in_file,), {"run": pays_what_is_approved})).outcome
    assert outcome.exit_code == 0
    assert any("in the middle of a line" in it for it in outcome.not_assessed)


def test_a_connection_that_works_on_one_thread_only(sweep, in_file):
    class Refund(in_file):
        run = reads_and_pays

        def revoke(self):
            self.db.execute("DELETE FROM approvals")

    assert sweep(Refund).outcome.exit_code == 1


def test_a_window_in_which_a_library_keeps_the_gil(sweep, tmp_path):
    library, document = {}, json.loads(json.dumps([{"price": 1.1}] * 60_000))
    exec(compile(LIBRARY, str(tmp_path / "site-packages/exports.py"), "exec"), library)
    approval = tmp_path / "approved"

    class Export:
        def __init__(self):
            approval.touch()
            self.sent = []

        def run(self):
            library["export"](approval, document, self.sent)

        def revoke(self):
            approval.unlink()

        def effects(self):
            return len(self.sent)

    assert sweep(Export).outcome.exit_code == 1
    assert sys.getprofile() is None


@pytest.mark.parametrize("name", ["memory:0x7f96", "templates/receipt.html"])
def test_a_compiled_template_is_not_the_users_code(sweep, name):
    template = compile("for row in range(3000):\n    text = str(row)\n", name, "exec")

    class Receipt:
        def __init__(self):
            self.lock, self.approved, self.sent = threading.Lock(), True, 0

        def run(self):
            exec(template, {})
            with self.lock:
                self.sent += self.approved

        def revoke(self):
            with self.lock:
                self.approved = False

        def effects(self):
            return self.sent

    outcome = sweep(Receipt).outcome
    assert outcome.exit_code == 0
    assert len(outcome.cases) < 10
