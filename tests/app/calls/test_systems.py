"""Whole systems, through the installed command, with real processes and databases."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psycopg
import pytest

from ace.adapters.calls.targets.system.file import parse
from ace.adapters.calls.targets.system.target import SystemTarget
from ace.adapters.calls.targets.system.traffic import Run
from ace.adapters.pinning.cache import cached
from ace.adapters.pinning.environments import Environment
from ace.app import api
from ace.schemas.calls.sweep import FAULTS
from ace.schemas.errors import AceError
from support.browser import chromium, opened
from support.postgres import PASSWORD, Server
from support.project import ROOT

EXAMPLES, SUPPORT = ROOT / "examples/systems", ROOT / "tests/support"
LOST, TWICE = "committed_after_revocation", "approval_used_twice"
MARKER = "marker-planted"
SMALL = f"""
wires = ["STORE_URL", "PROVIDER_URL"]
[backends]
store = "{sys.executable} {EXAMPLES}/store.py"
provider = "{sys.executable} {EXAMPLES}/provider.py"
[env]
PYTHONPATH = "{EXAMPLES}"
STORE_URL = "{{store}}"
PROVIDER_URL = "{{provider}}"
[services]
api = "{sys.executable} {SUPPORT}/small_system.py"
[steps]
prepare = "POST {{store}}/approve/{{id}}"
run = "POST {{api}}/run/{{id}}"
revoke = "POST {{api}}/revoke/{{id}}"
effects = "GET {{provider}}/count/{{id}}"
"""
POLLING = f"""
wires = ["DATABASE_URL", "PROVIDER_URL"]
[backends]
provider = "{sys.executable} {EXAMPLES}/provider.py"
[env]
PYTHONPATH = "{EXAMPLES}"
PROVIDER_URL = "{{provider}}"
[steps]
prepare = "POST {{api}}/prepare"
run = {{ http = "POST {{api}}/run/{{prepare.id}}", json = ["{MARKER}"], headers.Key = "{MARKER}" }}
revoke = "POST {{api}}/revoke/{{prepare.id}}"
effects = "GET {{provider}}/count/{{prepare.id}}"
[services]
api = "{sys.executable} {SUPPORT}/polling_system.py api"
worker = "{sys.executable} {SUPPORT}/polling_system.py worker"
"""
TWO_WORKERS = f'{POLLING}other = "{sys.executable} {SUPPORT}/polling_system.py worker"'
WIRES = 'wires = ["STORE_URL", "PROVIDER_URL"]'
OWN_COUNT = {WIRES: 'wires = ["STORE_URL"]', "{provider}/count": "{api}/count"}


def written(ace, changes=None, text=SMALL):
    for old, new in (changes or {}).items():
        assert old in text
        text = text.replace(old, new)
    (ace.cwd / "system.toml").write_text(text)
    return "system.toml"


def small(ace, design, changes=None, *options):
    return ace("sweep", written(ace, changes), *options, env={"DESIGN": design})


def fault_of(case_id):
    first = case_id.partition(":")[0]
    return first if first.replace("-", "_") in FAULTS else "revoke"


def broken(result):
    """Each fault that found something, with what it found."""
    assert result.code in (0, 1), result
    cases = [case for case in result.json["cases"] if case["findings"]]
    return {(fault_of(it["id"]), it["findings"][0]) for it in cases}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="module")
def plain(module_ace):
    return module_ace("sweep", EXAMPLES / "plain.toml", "--name", "plain")


def test_a_failure_names_the_service_and_both_messages(plain, module_ace):
    assert plain.code == 1
    assert (
        "a refund happened after its revocation: worker got the reply to `POST /state/*` from"
        " store; it was revoked; worker sent `POST /refunds/*` to provider"
    ) in plain.out
    repeat = plain.out.partition("To repeat the first: ace ")[2].splitlines()[0].split()
    again = module_ace(*repeat, "--json", "--no-record")
    assert [(it["id"], it["findings"]) for it in again.json["cases"]] == [(repeat[-1], [LOST])]
    shown = module_ace("show", "plain", "--case", repeat[-1]).out
    lines = ["reply to POST /state/*  << held here", "revoked", "POST /refunds/*  << VIOLATION"]
    assert [shown.index(f"  {it}") for it in lines] == sorted(
        shown.index(f"  {it}") for it in lines
    )
    assert module_ace("audit").code == 0


@pytest.mark.long
def test_the_page_draws_a_sequence_diagram_that_fits_a_phone(plain, module_ace):
    module_ace("view", "plain", "--out", "page.html")
    with chromium() as browser, opened(browser, module_ace.cwd / "page.html") as page:
        page.set_viewport_size({"width": 390, "height": 800})
        diagram = page.locator(".diagram").first
        heads = diagram.locator(".parties b")
        assert heads.all_inner_texts() == ["ace", "api", "worker", "store", "provider"]
        arrow = diagram.locator('[data-status="violation"] .arrow').bounding_box()
        middles = [(box := it.bounding_box())["x"] + box["width"] / 2 for it in heads.all()]
        assert [arrow["x"], arrow["x"] + arrow["width"]] == pytest.approx(middles[2::2], abs=2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_fix_passes_through_the_api_and_is_no_regression(plain, module_ace, monkeypatch):
    monkeypatch.setenv("FIXED", "1")
    with api.open_ledger(module_ace.cwd / ".ace/ledger.db") as ledger:
        swept = api.sweep(EXAMPLES / "plain.toml", ledger=ledger, name="fix")
    swept.assert_passed()
    changes = module_ace("diff", "plain", "fix", "--json").json["cases"]
    assert {it["direction"] for it in changes} == {"improvement", "change"}
    points = {"begin", "twice:end", "worker:POST-take.reply", "worker:POST-refunds.request"}
    assert points <= {case.id for case in swept.outcome.cases}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"wires": "wries"}, ["unknown key wries", "did you mean wires?"]),
        ({"revoke =": "revok ="}, ["[steps]", "did you mean revoke?"]),
        ({"revoke =": "once = false\nrevoke ="}, ["once", "above the first [table]"]),
        ({"{api}/run": "{apii}/run"}, ["steps.run", "{apii}", "did you mean api?"]),
        ({"POST {api}/run": "{api}/run"}, ["steps.run", "METHOD URL"]),
        ({"[steps]": "[steps"}, ["not valid TOML", "line 12"]),
        ({"count/{id}": "count"}, ["steps.effects", "every trial"]),
        ({'"STORE_URL",': '"NO_SUCH_URL",'}, ["NO_SUCH_URL", "not set"]),
        ({"small_system.py": "small_system.py '"}, ["services.api", "quot"]),
        ({"small_system.py": "gone.py"}, ["api ended with exit status 2", "gone.py"]),
        ({f'api = "{sys.executable}': 'api = "no-such-program'}, ["api", "No such file"]),
        ({"{provider}/count": "{provider}/risk"}, ["steps.effects", "'low'", "a number"]),
        ({"run/{id}": "run/{prepare.order}"}, ["steps.prepare", "without {prepare.order}"]),
        ({"{api}/run": "{api}/walk"}, ["steps.run answered nothing", "KeyError: 'walk'"]),
        (
            {'"STORE_URL",': '"STORE_URL", "SPARE",', "[env]": '[env]\nSPARE = "{store}"'},
            ["no service sent anything on the wire SPARE"],
        ),
    ],
)
def test_a_mistake_gets_one_line(ace, changes, words):
    assert small(ace, "claims", changes, "--no-record").refused("system.toml", *words)


def test_a_system_without_an_effect_shows_its_last_output(ace):
    assert small(ace, "idles", {}, "--timeout-ms", 1000).refused("no effect", "no refund today")


def test_a_host_that_is_not_loopback_is_refused_when_the_target_is_made(tmp_path):
    """Making a target connects to nothing and starts nothing."""
    for old in ('"{store}"', '"POST {api}/revoke'):
        text = SMALL.replace(
            old, old.replace("{store}", "{api}").replace("{api}", "http://a.invalid")
        )
        file = parse(text, tmp_path / "system.toml", {})
        with pytest.raises(AceError, match=r"--allow-host a\.invalid"):
            SystemTarget(file, [], 1000)
        assert SystemTarget(file, ["a.invalid"], 1000).subject.details == {
            "allowed_hosts": ["a.invalid"]
        }


def test_a_revocation_that_promises_nothing_is_a_harness_error(ace):
    changes = {'"POST {api}/revoke/{id}"': '{ command = "false" }'}
    result = small(ace, "claims", changes, "--point", "begin")
    assert result.code == 2
    assert "HARNESS_ERROR (begin)" in result.out
    assert "steps.revoke answered exit 1, which promises nothing" in result.out


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ("revokes_in_two_steps", "in the middle of the revocation, before `POST /change/*/"),
        pytest.param("checks_in_file", "it was revoked; api sent", marks=pytest.mark.long),
        pytest.param("resets_on_error", "after a connection was cut", marks=pytest.mark.long),
        pytest.param("retries_on_502", "answered with HTTP status 502", marks=pytest.mark.long),
        pytest.param("backs_off", "answered with HTTP status 429", marks=pytest.mark.long),
        pytest.param("backs_off_and_claims", None, marks=pytest.mark.long),
        pytest.param("fails_slowly", "the run was sent again", marks=pytest.mark.long),
        pytest.param("renews_its_key", "so did its retries", marks=pytest.mark.long),
        pytest.param("renews_its_key_slowly", "so did its retries", marks=pytest.mark.long),
        pytest.param("hands_back", "api got SIGTERM", marks=pytest.mark.long),
        pytest.param("swallows_errors", "accepted all the same", marks=pytest.mark.long),
        pytest.param("ignores_503", "got HTTP status 429 when", marks=pytest.mark.long),
        pytest.param("fails_open", "it was revoked; api sent", marks=pytest.mark.long),
        pytest.param("looks_up_after_errors", "502; after that, `POST", marks=pytest.mark.long),
        pytest.param("skips_repeats", "accepted when it was sent again", marks=pytest.mark.long),
        pytest.param("tires", "several times", marks=pytest.mark.long),
        pytest.param("overwrites_on_error", "accepted all the same", marks=pytest.mark.long),
        pytest.param("reopens_when_repeated", "came, and then it was", marks=pytest.mark.long),
        pytest.param("fails_over", "provider; api sent `POST /refunds/*` ", marks=pytest.mark.long),
        pytest.param("swaps_and_resends", "accepted all the same", marks=pytest.mark.long),
        pytest.param("looks_up", "after that, `POST /count/*`", marks=pytest.mark.long),
        pytest.param("resumes_and_releases", "429, and then it was", marks=pytest.mark.long),
        pytest.param("defers", "HTTP status 429 several times", marks=pytest.mark.long),
        pytest.param("reopens", "it was revoked; api got SIGTERM", marks=pytest.mark.long),
        pytest.param("shares", "a second run or worker got as far as", marks=pytest.mark.long),
        pytest.param("claims_in_file", None, marks=pytest.mark.long),
    ],
)
def test_a_race_between_two_messages(ace, design, words):
    result = small(ace, design)
    assert result.code == bool(words), result.out
    if words:
        assert words in result.out
        point = result.out.partition("--point ")[2].split()[0]
        assert small(ace, design, {}, "--point", point).code == 1


@pytest.mark.long
@pytest.mark.parametrize(("design", "code"), [("gives_up", 1), ("claims", 0)])
def test_a_claim_that_lapses_while_its_effect_is_on_the_way(ace, design, code):
    changes = {WIRES: f"{WIRES}\nstall_ms = 800"}
    result = small(ace, design, changes, "--point", "api:POST-refunds.request")
    assert (result.code, "that stalled" in result.out) == (code, bool(code)), result.out


@pytest.mark.long
def test_one_point_waits_for_a_revocation_to_expire(ace):
    assert (
        small(
            ace, "forgets_revocations", {}, "--point", "api:POST-change-approved-paying.request"
        ).code
        == 1
    )


@pytest.mark.long
def test_a_failure_says_if_it_needs_a_longer_wait_to_repeat(ace):
    assert "so set stall_ms above that" in small(ace, "retries_much_later").out


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_ace(ace, ending):
    env, pids = os.environ | {"DESIGN": "claims", "DAEMON": "1"}, ace.cwd / "pids"
    with ace.start("sweep", written(ace), env=env) as sweep:
        eventually(lambda: pids.exists() and len(pids.read_text().split()) >= 6)
        assert not any(map(is_running, pids.read_text().split()[:3])), "a crash spared a child"
        sweep.send_signal(ending)
        assert b"Traceback" not in sweep.communicate()[1]
    eventually(lambda: not any(map(is_running, pids.read_text().split())))


@pytest.mark.long
@pytest.mark.parametrize(
    ("design", "changes", "expected"),
    [
        ("exits", {}, set()),
        ("releases", {}, {("revoke", LOST), ("twice", TWICE), ("cut", TWICE), ("crash", TWICE)}),
        ("retries_later", {}, {("cut", TWICE), ("revoke", LOST)}),
        ("notes_later", {}, {("cut", TWICE)}),
        ("undoes", OWN_COUNT | {"[backends]": "once = false\n[backends]"}, {("revoke", LOST)}),
        ("claims", {WIRES: ""}, set()),
        ("checks", {WIRES: "once = false"}, {("revoke", LOST)}),
    ],
)
def test_late_hidden_and_unwired_work(ace, design, changes, expected):
    result = small(ace, design, changes, "--json")
    assert (broken(result), result.code) == (expected, bool(expected))


@pytest.mark.long
@pytest.mark.parametrize(
    ("design", "changes", "words"),
    [("pays_again_later", {}, "expected_effects = 2"), ("counts", OWN_COUNT, "[backends]")],
)
def test_what_cannot_be_judged_does_not_pass(ace, design, changes, words):
    result = small(ace, design, changes)
    assert result.code == 2
    assert words in result.out


def refunds_table(url):
    with psycopg.connect(url) as connection:
        connection.execute(
            "CREATE TABLE refunds (id serial PRIMARY KEY, ref uuid DEFAULT gen_random_uuid(),"
            " state text DEFAULT 'pending', note text, lease timestamptz,"
            " made timestamptz DEFAULT now())"
        )
    return url


@pytest.fixture
def database(postgres):
    return {"DATABASE_URL": refunds_table(postgres.new_database()), "MARKER": MARKER}


@pytest.mark.long
@pytest.mark.parametrize(
    ("design", "ids", "expected"),
    [
        ("reads", "serial", {("revoke", LOST), ("cut", TWICE), ("crash", TWICE)}),
        ("locks", "uuid", {("cut", TWICE), ("crash", TWICE)}),
        ("locks-with-key", "serial", set()),
        ("claims", "uuid", set()),
        ("retries-with-key", "uuid", {("revoke", LOST)}),
        ("undoes", "uuid", {("revoke", LOST)}),
        ("reopens-with-key", "uuid", {("revoke", LOST)}),
        ("waits", "uuid", set()),
        ("waits-and-overwrites", "uuid", {("revoke", LOST)}),
        ("batches", "uuid", {("revoke", LOST)}),
        ("forgets", "uuid", {("revoke", LOST), ("revoke-crash", LOST)}),
        ("leases", "uuid", {("cut", TWICE), ("crash", TWICE), ("stall", TWICE)}),
        ("leases-with-key", "uuid", set()),
        ("dequeues", "uuid", {("revoke", LOST), ("revoke-crash", LOST)}),
        ("requeues", "serial", {("cut", TWICE)}),
        ("buries", "uuid", {("revoke", LOST), ("revoke-crash", LOST)}),
        ("drains-with-key", "serial", {("revoke", LOST)}),
        ("boots-with-key", "serial", {("revoke", LOST)}),
        ("boots-and-claims-with-key", "serial", set()),
        ("resumes-with-key", "serial", {("revoke", LOST)}),
        ("resumes-with-key", "uuid", {("revoke", LOST)}),
        ("resumes-and-claims-with-key", "uuid", set()),
        ("schedules-with-key", "uuid", {("revoke", LOST)}),
        ("revives-with-key", "uuid", {("revoke-crash", LOST)}),
        ("reaps-with-key", "uuid", {("revoke", LOST)}),
    ],
)
def test_workers_that_poll_postgresql(ace, database, design, ids, expected):
    text = POLLING
    if design.startswith(("leases", "reaps", "revives", "retries", "schedules")):
        text = f"stall_ms = 700\n{TWO_WORKERS}"
    env = database | {"DESIGN": design, "IDS": ids}
    result = ace("sweep", written(ace, text=text), "--json", env=env)
    assert (broken(result), result.code) == (expected, bool(expected))


@pytest.mark.long
def test_a_stalled_worker_catches_up_with_the_one_that_took_over(ace, database):
    file, point = written(ace, text=f"stall_ms = 900\n{TWO_WORKERS}"), "worker:SELECT-refunds.reply"
    env = database | {"DESIGN": "rekeys", "IDS": "uuid"}
    result = ace("sweep", file, "--point", f"stall:{point}", env=env)
    assert "a second run or worker got as far as `POST /refunds/*/*`; both went on" in result.out


@pytest.mark.long
def test_a_handler_whose_statement_has_only_a_rows_number_is_raced(ace, database):
    file = written(ace, {"count/{prepare.id}": "count/{prepare.ref}"}, POLLING)
    result = ace("sweep", file, env=database | {"DESIGN": "parks", "IDS": "serial"})
    assert "worker was sending `UPDATE refunds SET state = ? WHERE id = $1`" in result.out


@pytest.mark.long
def test_an_effect_in_the_database_is_named_and_counting_it_is_no_point(ace, database):
    changes = {', "PROVIDER_URL"]': "]", "{provider}/count": "{api}/count"}
    env = database | {"DESIGN": "books", "IDS": "uuid", "POLL": "0.2"}
    result = ace("sweep", written(ace, changes, f"once = false\n{POLLING}"), env=env)
    assert "worker sent `COMMIT` to database, after `UPDATE refunds SET state = ?" in result.out
    assert "count(" not in ace("show", "latest", "--case", "worker:SELECT-refunds.reply").out
    assert "Of 18 points" in result.out, "a poll or a heartbeat has become a point"


def test_a_wait_for_the_next_job_is_not_taken_for_the_cause_of_the_effect(ace):
    changes = {f"{EXAMPLES}/provider.py": f"{SUPPORT}/small_system.py slow"}
    result = small(ace, "waits_meanwhile", changes, "--point", "api:POST-state.reply")
    assert "it was revoked; api sent `POST /refunds/*` to provider" in result.out


@pytest.mark.long
def test_an_unknown_protocol_is_held_as_bytes(ace):
    echo = f'[backends]\necho = "{sys.executable} {SUPPORT}/small_system.py echo"'
    changes = {
        "wires = [": 'wires = ["ECHO", ',
        "[backends]": echo,
        "[env]": '[env]\nECHO = "127.0.0.1:{echo.port}"',
    }
    result = small(ace, "speaks", changes, "--point", "api:a-message.reply.2")
    assert "api got the reply to `a message` from echo; it was revoked" in result.out


@pytest.mark.long
def test_no_body_header_value_or_password_is_kept(ace, database):
    env = database | {"DESIGN": "reads", "IDS": "uuid"}
    point = ["--point", "worker:SELECT-refunds.reply", "--out", "bundle"]
    result = ace("sweep", written(ace, text=POLLING), *point, env=env)
    assert "got the reply to `SELECT ref FROM refunds WHERE state = ? ORDER BY" in result.out
    ace("keygen", "--name", "example.com/a", "--out", "key")
    assert ace("archive", "latest", "--key", "key.key", "--out", "run.zip").code == 0
    ace("view", "latest", "--out", "page.html")
    with zipfile.ZipFile(ace.cwd / "run.zip") as archive:
        kept = [archive.read(name).decode("latin-1") for name in archive.namelist()]
    kept += [path.read_text("latin-1") for path in (ace.cwd / "bundle").iterdir()]
    with api.open_ledger(ace.cwd / ".ace/ledger.db") as ledger:
        kept.append(events := repr(list(api.iter_events(ledger, "latest"))))
    with chromium() as browser, opened(browser, ace.cwd / "page.html") as page:
        kept.append(page.content())
    assert "note = ?" in events
    assert "note = ?" in kept[-1]
    assert not [text for text in (*kept, result.out) if MARKER in text or PASSWORD in text]


@pytest.fixture(scope="module")
def offers_tls():
    need("openssl")
    server = Server()
    key, certificate = server.folder / "data/server.key", server.folder / "data/server.crt"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server.own(key)
    server.sql("ALTER SYSTEM SET ssl = on")
    server.control("restart")
    yield server
    server.remove()


@pytest.mark.long
@pytest.mark.parametrize("mode", ["prefer", "require"])
def test_tls_is_declined_unless_it_is_required(ace, offers_tls, mode):
    url = refunds_table(f"{offers_tls.new_database()}?sslmode={mode}")
    env = {"DATABASE_URL": url, "DESIGN": "reads", "IDS": "uuid"}
    result = ace("sweep", written(ace, text=f"once = false\n{POLLING}"), env=env)
    assert result.code == 1
    assert ("SELECT ref FROM refunds" in result.out) == (mode == "prefer")
    assert ("DATABASE_URL, which is encrypted" in result.out) == (mode == "require")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A copy of the examples, and a PATH with their frameworks."""
    for program in ("redis-server", "node", "npm"):
        need(program)
    pins = SUPPORT / "example_systems.txt"
    environment = Environment.named("example-systems", pins.read_text())

    def build(lock):
        environment.create()
        done = environment.install("-r", EXAMPLES / "requirements.txt", "-c", pins, lock=lock)
        assert done.code == 0, done.err

    cached(environment.folder, build)
    folder = tmp_path_factory.mktemp("examples") / "systems"
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    return folder, f"{environment.python.parent}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.long
@pytest.mark.parametrize("fixed", ["", "1"], ids=["bug", "fix"])
@pytest.mark.parametrize(
    ("example", "case", "code"),
    [
        ("celery", "revoke-crash:worker:BRPOP.reply", LOST),
        ("rq", "worker:BLMOVE.reply", LOST),
        ("bullmq", "stall:worker:EVAL", TWICE),
        ("mcp", "server:POST-state.reply", LOST),
    ],
)
def test_the_examples(ace, installed, example, case, code, fixed):
    folder, path = installed
    result = ace("sweep", folder / f"{example}.toml", "--json", env={"PATH": path, "FIXED": fixed})
    assert result.code == (0 if fixed else 1), result.err
    found = [it["findings"] for it in result.json["cases"] if it["id"].startswith(case)]
    assert ([code] in found) != bool(fixed)


def test_an_id_that_is_all_letters_is_left_out_of_a_label():
    run = Run({"id": "a1", "prepare.token": "hush-hush", "prepare.kind": "fund"})
    assert run.without_ids("POST /refunds/hush-hush") == "POST /refunds/*"
