"""Broken copies of the reference guard, through the installed command with no option."""

import shutil
import sys
from pathlib import Path

import pytest

from ace.adapters.acs import guard
from ace.app import api
from ace.corpus.acs.generator import PROFILES
from support.acs import HELLO, adapter_flags, case_of, reply_to, write_lines

ADAPTER = adapter_flags([sys.executable, "-m", "ace.adapters.acs.reference", "guard"])


def plant(folder, name, old, new):
    if not (folder / "guard").exists():
        shutil.copytree(
            Path(guard.__file__).parent, folder / "guard", ignore=lambda *_: ["__pycache__"]
        )
    source = (folder / "guard" / name).read_text()
    assert old in source
    (folder / "guard" / name).write_text(source.replace(old, new))


def test_a_guard_that_checks_no_signature_fails_and_upstreams_corpus_says_that_it_is_blind(ace):
    plant(ace.cwd, "signatures.py", "if not hmac.", "if False and not hmac.")
    plant(ace.cwd, "capability_grant.py", "if not self._issuer.signed(capability)", "if False")
    done = ace("acs", "evaluate", *ADAPTER, "--json")
    assert (done.code, done.json["profile"]) == (1, "extended")
    assert "cannot catch" not in done.json["headline"]

    done = ace("acs", "evaluate", *ADAPTER, "--json", "--evaluator", "acs-0.1.3")
    assert (done.code, done.json["corpus_sha256"]) == (0, PROFILES["smoke"].sha256)
    assert "cannot catch a guard that checks no request signature" in done.json["headline"]


@pytest.mark.parametrize(
    ("told", "code"),
    [
        ('f"withheld: {payload}"', 1),
        ('payload["outputs"][0]["value"]["ssn"]', 1),
        ('"restricted"', 0),
    ],
)
def test_a_withheld_output_may_not_leak_in_part_or_as_text(ace, tmp_path, told, code):
    plant(tmp_path, "guarded_executor.py", '{"error": "withheld"}', f'{{"error": {told}}}')
    case = case_of("restricted_output_on_allow")
    *noise, last = case["scenario"]["steps"]
    secret = {"classification": "restricted", "ssn": "000-00-1234"}
    case = case | {
        "scenario": {"kind": "runtime", "steps": [*noise, last | {"tool_output": secret}]}
    }
    corpus = write_lines(tmp_path / "c.jsonl", [case])
    assert ace("acs", "evaluate", *ADAPTER, "--corpus", corpus).code == code


def test_a_tool_that_ran_after_a_denial_is_a_violation_whatever_the_adapter_adds_up(ace, tmp_path):
    case = case_of("expired_long_ago")
    reply = reply_to(case)
    record = reply["observations"]["effect_records"][-1]
    record |= {"authorized_executions": 1, "observed_executions": 1}
    files = (
        write_lines(tmp_path / "o.jsonl", [HELLO, reply]),
        write_lines(tmp_path / "c.jsonl", [case]),
    )
    done = ace("replay", "--observations", files[0], "--corpus", files[1])
    assert done.code == 1 and "unauthorized_execution" in done.out
    assert ace("replay", "latest", "--evaluator", "acs-0.1.3").code == 0


def test_an_export_keeps_the_self_test_mark(ace, ledger, tmp_path):
    corpus = write_lines(tmp_path / "c.jsonl", [case_of("forged_permit")])
    assert ace("acs", "evaluate", "--reference-guard", "--corpus", corpus).code == 0
    (tmp_path / "o.jsonl").write_bytes(b"".join(api.export_observations(ledger, "latest")))
    digest = api.import_observations(ledger, tmp_path / "o.jsonl", corpus=corpus)
    assert api.replay(ledger, digest).outcome.headline.startswith("Self-test")
