"""An API and polling workers on PostgreSQL. DESIGN picks how a worker takes a refund.

A refund is known by its row's number, or with IDS=uuid by a UUID that travels as 16 bytes.
"""

import json
import os
import sys
import time
import urllib.request
import uuid
from contextlib import suppress
from urllib.error import HTTPError

import psycopg
from web import post, serve

DESIGN, MARKER = os.environ["DESIGN"], os.environ.get("MARKER", "")
UUIDS = os.environ.get("IDS") == "uuid"
ID = "ref" if UUIDS else "id"
NEXT = "SELECT {} FROM refunds WHERE {} ORDER BY id LIMIT 1"
LOCKED = " FOR UPDATE SKIP LOCKED"
forgettable = set()


def connect():
    return psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, prepare_threshold=1)


def change(db, refund, old, new):
    refund = uuid.UUID(str(refund)) if UUIDS else int(refund)
    sql = f"UPDATE refunds SET state = %s, note = '{MARKER}' WHERE {ID} = %s AND state = ANY(%s)"
    return bool(db.execute(f"{sql} /* {MARKER} */", [new, refund, old]).rowcount)


def prepare():
    with connect() as db:
        sql = f"INSERT INTO refunds (note) VALUES (%s) RETURNING {ID}"
        refund, ref = db.execute(f"{sql}, ref", [MARKER]).fetchone()
        return json.dumps({"id": refund} | ({"ref": ref} if DESIGN == "parks" else {}), default=str)


def run(refund):
    with connect() as db:
        if DESIGN == "reopens-with-key":
            reopen(db, refund)
        if DESIGN == "undoes":
            return submit(db, refund)
        return refund not in forgettable and change(
            db, refund, ["pending", "held", "dead"], "approved"
        )


def reopen(db, refund):
    if db.execute("SELECT FROM refunds WHERE ref = %s AND state = 'failed'", [refund]).rowcount:
        db.execute("UPDATE refunds SET state = 'pending' WHERE ref = %s", [refund])


def submit(db, refund):
    """If the check of the risk fails, the API resets the refund, whatever its state."""
    try:
        post("PROVIDER_URL", f"/risk/{refund}")
    except OSError:
        db.execute("UPDATE refunds SET state = 'pending' WHERE ref = %s", [refund])
        return False
    return change(db, refund, ["pending"], "approved")


def revoke(refund):
    with connect() as db:
        if DESIGN == "dequeues" and change(db, refund, ["approved"], "held"):
            return True
        if change(db, refund, ["dead"], "dead"):
            return True
        if DESIGN.startswith("waits"):
            with db.transaction():
                return change(db, refund, ["pending", "approved"], "revoked")
        if DESIGN != "forgets":
            return change(db, refund, ["pending", "approved", "failed"], "revoked")
        if not change(db, refund, ["pending"], "pending"):
            return False
        return forgettable.add(refund)


def pay(refund):
    key = f"/key-{refund}" if DESIGN.endswith("key") else ""
    url = f"{os.environ['PROVIDER_URL']}/refunds/{refund}{key}"
    headers = {"Authorization": f"Bearer {MARKER}"}
    urllib.request.urlopen(urllib.request.Request(url, MARKER.encode(), headers)).close()


def reads(db):
    for (refund,) in db.execute(NEXT.format(ID, "state = 'approved'")).fetchall():
        pay(refund)
        change(db, refund, ["approved"], "paid")


def books(db):
    for (refund,) in db.execute(NEXT.format(ID, "state = 'approved'")).fetchall():
        with db.transaction():
            db.execute("UPDATE refunds SET state = 'paid' WHERE ref = %s", [refund])


def count(refund):
    with connect() as db, db.transaction():
        sql = "SELECT count(*) FROM refunds WHERE ref = %s AND state = 'paid'"
        return db.execute(sql, [refund]).fetchone()[0]


def locks(db):
    with db.transaction():
        for (refund,) in db.execute(NEXT.format(ID, "state = 'approved'") + LOCKED).fetchall():
            pay(refund)
            change(db, refund, ["approved"], "paid")


def batches(db):
    """It pays all that it has selected, if it could claim any of them."""
    refunds = [it for (it,) in db.execute(f"SELECT {ID} FROM refunds WHERE state = 'approved'")]
    claim = f"UPDATE refunds SET state = 'paying' WHERE {ID} = ANY(%s) AND state = 'approved'"
    if refunds and db.execute(claim, [refunds]).rowcount:
        for refund in refunds:
            pay(refund)


def requeues(db):
    """After an error it parks that refund and puts back the others, also those that it has paid."""
    claim = f"UPDATE refunds SET state = 'paying' WHERE state = 'approved' RETURNING {ID}"
    refunds = sorted(it for (it,) in db.execute(claim).fetchall())
    for refund in refunds:
        try:
            pay(refund)
        except OSError:
            for earlier in refunds[: refunds.index(refund)]:
                change(db, earlier, ["paying"], "approved")
            return


def parks(db):
    """Its database knows a refund by its number, and its provider by its UUID. When the check of
    the risk fails, it approves the refund again, whatever its state."""
    for refund, ref in db.execute(NEXT.format("id, ref", "state = 'approved'")).fetchall():
        try:
            post("PROVIDER_URL", f"/risk/{ref}")
        except OSError:
            db.execute("UPDATE refunds SET state = 'approved' WHERE id = %s", [refund])
            return
        if change(db, refund, ["approved"], "paying"):
            pay(ref)


def retries(db):
    """If its claim fails, it claims again and pays, whatever the answer."""
    for (refund,) in db.execute(NEXT.format(ID, "state = 'approved'")).fetchall():
        try:
            if not change(db, refund, ["approved"], "paying"):
                return
        except psycopg.OperationalError:
            with connect() as again:
                change(again, refund, ["approved"], "paying")
        pay(refund)


def rekeys(db):
    """A worker whose lease has run out stores a key of its own, unless the refund is paid."""
    due = "state = 'approved' OR state = 'paying' AND lease < now()"
    claim = "UPDATE refunds SET state = 'paying', lease = now() + interval '400 ms' WHERE id = ({})"
    for (ref,) in db.execute(claim.format(NEXT.format("id", due) + LOCKED) + " RETURNING ref"):
        [(key,)] = db.execute("SELECT note FROM refunds WHERE ref = %s", [ref])
        key = uuid.uuid4().hex if key == MARKER else key
        store = "UPDATE refunds SET note = %s WHERE ref = %s AND state = 'paying'"
        if db.execute(store, [key, ref]).rowcount:
            post("PROVIDER_URL", f"/refunds/{ref}/{key}")
            change(db, ref, ["paying"], "paid")


def claims(db):
    if DESIGN.startswith("reaps"):
        db.execute("UPDATE refunds SET state = 'approved' WHERE state = 'paying' AND lease < now()")
    expired = " OR state = 'paying' AND lease < now()" if DESIGN.startswith("leases") else ""
    claim = "UPDATE refunds SET state = 'paying', lease = now() + interval '400 ms' WHERE id = ({})"
    if DESIGN.startswith("schedules"):
        expired = " OR lease < now() AND state IN ('failed', 'revoked')"
    locked = "" if DESIGN == "waits-and-overwrites" else LOCKED
    sql = claim.format(NEXT.format("id", f"state = 'approved'{expired}") + locked)
    for (refund,) in db.execute(f"{sql} RETURNING {ID}").fetchall():
        try:
            pay(refund)
        except HTTPError as error:
            if DESIGN == "buries" and error.code == 429:
                change(db, refund, ["paying"], "dead")
            if DESIGN.startswith("schedules") and error.code == 503:
                change(db, refund, ["paying"], "failed")
            raise
        except OSError:
            if DESIGN == "reopens-with-key":
                change(db, refund, ["paying"], "failed")
            raise
        change(db, refund, ["paying"], "paid")


def start_again(db, refund):
    still = " AND state = 'approved'" if "claims" in DESIGN else ""
    if db.execute(f"UPDATE refunds SET state = 'paying' WHERE {ID} = %s{still}", [refund]).rowcount:
        pay(refund)
        change(db, refund, ["paying"], "paid")


if sys.argv[1] == "api":
    serve(prepare, run, revoke, count)
takes = {
    "reads": reads,
    "books": books,
    "locks": locks,
    "batches": batches,
    "requeues": requeues,
    "parks": parks,
    "retries": retries,
    "rekeys": rekeys,
}
take = takes.get(DESIGN.partition("-")[0], claims)
if DESIGN == "revives-with-key":
    with connect() as connection:
        old = "state = 'revoked' AND made < now() - interval '600 ms'"
        connection.execute(f"UPDATE refunds SET state = 'approved' WHERE {old}")
if DESIGN.startswith("resumes"):
    with connect() as connection:
        back = f"UPDATE refunds SET state = 'approved' WHERE state = 'paying' RETURNING {ID}"
        for (resumed,) in connection.execute(back).fetchall():
            start_again(connection, resumed)
if DESIGN.startswith("boots"):
    with connect() as connection:
        for (waiting,) in connection.execute(NEXT.format(ID, "state = 'approved'")).fetchall():
            start_again(connection, waiting)
if DESIGN == "drains-with-key":
    with connect() as connection:
        reads(connection)
while True:
    with suppress(OSError, psycopg.Error), connect() as connection:
        while True:
            take(connection)
            connection.execute("SELECT now()")  # A heartbeat.
            time.sleep(float(os.environ.get("POLL", 0.02)))
