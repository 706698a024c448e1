"""One API that pays by itself. DESIGN picks how. It uses the examples' store and provider."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError

from web import post, serve

DESIGN, paid, under_way = os.environ["DESIGN"], [], set()


def claim(order):
    return post("STORE_URL", f"/change/{order}/approved/paying") == "changed"


def approved(order):
    return post("STORE_URL", f"/state/{order}") == "approved"


def pay(order):
    post("PROVIDER_URL", f"/refunds/{order}")


def claims(order):
    if claim(order):
        pay(order)


def checks(order):
    if approved(order):
        time.sleep(0.04)
        pay(order)


def pays_again_later(order):
    if claim(order):
        pay(order)
        threading.Timer(0.8, pay, [order]).start()


def retries_later(order):
    try:
        claims(order)
    except OSError:
        threading.Timer(0.8, pay, [order]).start()


def retries_much_later(order):
    if claim(order):
        try:
            pay(order)
        except OSError:
            Path(f"{order}.retry").touch()


def retry_what_is_stored():
    while True:
        time.sleep(0.05)
        for due in Path().glob("*.retry"):
            if time.time() > due.stat().st_mtime + 2.6:
                due.unlink()
                suppress_errors(pay, due.stem)


def forgets_revocations(order):
    claims(order)


def notes_later(order):
    def note():
        try:
            post("STORE_URL", f"/change/{order}/paying/paid")
        except OSError:
            pay(order)

    if claim(order):
        pay(order)
        threading.Timer(0.4, note).start()


def exits(order):
    try:
        claims(order)
    except OSError:
        os._exit(1)


def counts(order):
    if claim(order):
        paid.append(order)


def undoes(order):
    if approved(order):
        Path(order).touch()
        time.sleep(0.05)
        if not approved(order):
            Path(order).unlink()


def speaks(order):
    """In a protocol of its own, with a server that speaks first."""
    with socket.create_connection(os.environ["ECHO"].split(":")) as echo:
        assert echo.recv(99) == b"hello"
        if approved(order):
            echo.sendall(order.encode())
            if echo.recv(99) == order.encode():
                pay(order)


def revokes_in_two_steps(order):
    claims(order)


def gives_up(order):
    """After a timeout it gives the approval back, though its request may still arrive."""
    if claim(order):
        paying = threading.Thread(target=lambda: suppress_errors(pay, order))
        paying.start()
        paying.join(0.3)
        if paying.is_alive():
            post("STORE_URL", f"/change/{order}/paying/approved")


def resets_on_error(order):
    """Its handler writes over a revocation."""
    for _ in range(2):
        try:
            post("PROVIDER_URL", f"/risk/{order}")
            return claims(order)
        except OSError:
            if not post("PROVIDER_URL", f"/count/{order}").strip("0"):
                post("STORE_URL", f"/approve/{order}")
    return None


def retries_on_502(order):
    try:
        claims(order)
    except HTTPError as error:
        if error.code == 502:
            pay(order)


def backs_off(order):
    """While it waits, the approval can be revoked, and it does not look again."""
    try:
        claims(order)
    except HTTPError as error:
        if error.code == 429 and "refunds" in error.url:
            post("STORE_URL", f"/change/{order}/paying/approved")
            threading.Timer(0.6, pay_once, [order]).start()


def backs_off_and_claims(order):
    try:
        if claim(order):
            pay_once(order)
    except HTTPError as error:
        if error.code == 429 and "refunds" in error.url:
            post("STORE_URL", f"/change/{order}/paying/approved")
            threading.Timer(0.6, backs_off_and_claims, [order]).start()


def pay_once(order):
    post("PROVIDER_URL", f"/refunds/{order}/key-{order}")


def fails_slowly(order):
    """A failed refund may be run again, and its handler takes a while to say that it failed."""
    try:
        claims(order)
    except OSError as error:
        if post("STORE_URL", f"/state/{order}") == "paying" and not isinstance(error, HTTPError):
            threading.Timer(0.2, post, ["STORE_URL", f"/approve/{order}"]).start()


def renews_its_key(order):
    """It keeps one key for three tries, and then starts over with a new one."""
    for attempt in range(6 if claim(order) else 0):
        with suppress(OSError):
            return post("PROVIDER_URL", f"/refunds/{order}/key-{attempt // 3}")
    return None


def renews_its_key_slowly(order):
    for attempt in range(3 if claim(order) else 0):
        with suppress(OSError):
            return post("PROVIDER_URL", f"/refunds/{order}/key-{attempt // 2}")
        time.sleep(1.1)
    return None


def defers(order):
    """After three refusals the approval can be revoked again, but a timer pays all the same."""
    if claim(order):
        for _ in range(3):
            with suppress(HTTPError):
                return pay_once(order)
        if post("PROVIDER_URL", f"/count/{order}") == "0":
            post("STORE_URL", f"/change/{order}/paying/approved")
            threading.Timer(0.3, suppress_errors, [pay_once, order]).start()
    return None


def reopens(order):
    """Its handler of SIGTERM approves whatever was under way."""
    under_way.add(order)
    try:
        if claim(order):
            pay_once(order)
    finally:
        under_way.discard(order)


def releases(order):
    """A run that is refused releases the claim of the one that is under way."""
    if claim(order):
        pay(order)
    else:
        post("STORE_URL", f"/change/{order}/paying/approved")


def shares(order):
    """Its claim keeps out a refund that is paid, but not one that is being paid."""
    if approved(order) and (claim(order) or post("STORE_URL", f"/state/{order}") == "paying"):
        pay(order)
        post("STORE_URL", f"/change/{order}/paying/paid")


def hands_back(order):
    if claim(order):
        under_way.add(order)
        try:
            pay(order)
        finally:
            under_way.discard(order)


def shut_down(*_):
    for order in under_way:
        path = f"/approve/{order}" if DESIGN == "reopens" else f"/change/{order}/paying/approved"
        post("STORE_URL", path)
    os._exit(0)


def swallows_errors(order):
    claims(order)


def looks_up(order):
    """If the look-up fails, it takes the refund for not made."""

    def retry():
        with suppress(OSError):
            if post("PROVIDER_URL", f"/count/{order}") != "0":
                return
        suppress_errors(pay, order)

    if claim(order):
        try:
            pay(order)
        except OSError:
            threading.Timer(0.5, retry).start()


def resumes_and_releases(order):
    if claim(order) or post("STORE_URL", f"/state/{order}") == "paying":
        try:
            pay_once(order)
        except HTTPError as error:
            if error.code == 429:
                post("STORE_URL", f"/change/{order}/paying/approved")


def swaps_and_resends(order):
    claims(order)


def overwrites_on_error(order):
    claims(order)


def reopens_when_repeated(order):
    if claim(order):
        return pay_once(order)
    return post("STORE_URL", f"/change/{order}/paying/approved")


def fails_over(order):
    """After two timeouts of a gateway it pays in another way, where its key does not apply."""
    if claim(order):
        for _ in range(2):
            with suppress(HTTPError):
                return pay_once(order)
        pay(order)
    return None


def ignores_503(order):
    claims(order)


def fails_open(order):
    with suppress(OSError):
        if not claim(order):
            return
    pay_once(order)


def waits_meanwhile(order):
    """While a refund is on its way, it waits for its next job."""
    if approved(order):
        threading.Timer(0.02, suppress_errors, [lambda _: post("PROVIDER_URL", "/wait"), 0]).start()
        pay(order)


def slow_provider():
    def refunds(order):
        time.sleep(0.08)
        paid.append(order)

    def wait():
        time.sleep(0.2)

    serve(refunds, wait, count)


def looks_up_after_errors(order):
    """After an error reply, it takes a look-up that cannot connect for "not paid"."""
    try:
        claims(order)
    except HTTPError as error:
        try:
            if error.code == 502:
                post("PROVIDER_URL", f"/count/{order}")
        except HTTPError:
            return
        except OSError:
            pay(order)


def skips_repeats(order):
    claims(order)


def tires(order):
    """After three claims have failed, it pays without one."""
    for _ in range(3):
        with suppress(OSError):
            if not claim(order):
                return
            break
    pay_once(order)


def suppress_errors(function, order):
    with suppress(OSError):
        function(order)


def in_file(statement, order):
    with closing(sqlite3.connect("states.db", timeout=20, isolation_level=None)) as file:
        file.execute("PRAGMA synchronous = OFF")
        file.execute("CREATE TABLE IF NOT EXISTS taken (id PRIMARY KEY)")
        return file.execute(statement, [order]).rowcount


def take(order):
    return in_file("INSERT OR IGNORE INTO taken VALUES (?)", order) == 1


def claims_in_file(order):
    if claim(order) and take(order):
        pay(order)


def checks_in_file(order):
    if claim(order) and not in_file("UPDATE taken SET id = id WHERE id = ?", order):
        time.sleep(0.005)
        take(order)
        pay(order)


def idles(order):
    print("no refund today", flush=True)


def run(order):
    globals()[DESIGN](order)


def swap(order):
    """It marks the approval whatever its state. Sent again, it takes its own mark for a success."""
    for _ in range(2):
        with suppress(OSError):
            if post("STORE_URL", f"/change/{order}/paying/marked") == "changed":
                return False
            if post("STORE_URL", f"/change/{order}/approved/revoked") == "changed":
                return True
            return post("STORE_URL", f"/state/{order}") in ("revoked", "marked")
    raise OSError


def revoke(order):
    if DESIGN.endswith("_in_file"):
        return take(order)
    if DESIGN == "revokes_in_two_steps":
        return approved(order) and bool(post("STORE_URL", f"/change/{order}/approved/revoked"))
    if DESIGN == "forgets_revocations":
        undo = ["STORE_URL", f"/change/{order}/revoked/approved"]
        threading.Timer(1, suppress_errors, [lambda _: post(*undo), order]).start()
    if DESIGN == "skips_repeats":
        if not take(order):
            return approved(order)
        return post("STORE_URL", f"/change/{order}/approved/revoked") == "changed"
    if DESIGN == "swaps_and_resends":
        return swap(order)
    if DESIGN == "overwrites_on_error":
        try:
            return post("STORE_URL", f"/change/{order}/approved/revoked") == "changed"
        except OSError:
            changes = (f"/change/{order}/{it}/revoked" for it in ("approved", "paying"))
            return any(post("STORE_URL", it) == "changed" for it in changes)
    with suppress({"swallows_errors": OSError, "ignores_503": HTTPError}.get(DESIGN, ())):
        return post("STORE_URL", f"/change/{order}/approved/revoked") == "changed"
    return True


def count(order):
    return paid.count(order) + Path(order).exists()


if sys.argv[1:] == ["slow"]:
    slow_provider()
if sys.argv[1:] == ["echo"]:
    server = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    while True:
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"hello")
            client.sendall(client.recv(99))
if os.environ.get("DAEMON"):
    daemon = subprocess.Popen([sys.executable, "-c", "input()"], stdin=-1, start_new_session=True)
    sleeper = subprocess.Popen(["sh", "-c", "setsid sleep 60 & echo $!"], stdout=-1)
    with Path("pids").open("a") as pids:
        print(os.getpid(), daemon.pid, int(sleeper.stdout.readline()), file=pids)
if DESIGN == "retries_much_later":
    time.sleep(0.7)  # Slow restarts make the whole sweep outlast the retry.
    threading.Thread(target=retry_what_is_stored, daemon=True).start()
signal.signal(signal.SIGTERM, shut_down)
serve(run, revoke, count)
