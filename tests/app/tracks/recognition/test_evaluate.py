import json
import sys
from pathlib import Path

import pytest

from ace.app import api
from ace.app.runs.stories import tell
from ace.app.tracks.recognition.record import plan_for
from ace.app.tracks.registry import read_report
from ace.replay.story_text import story_text
from ace.schemas.errors import AceError
from ace.schemas.recognition.fixtures import standard_fixtures
from support.recognition import gate, own_corpus, own_thresholds, rename, write

EXAMPLE = (Path(__file__).parents[4] / "examples" / "recogniser.py").read_text()
EVALUATE = ("recognition", "evaluate")


def adapter(tmp_path, *edit):
    """The documented example, perhaps with one piece of its text replaced."""
    assert not edit or edit[0] in EXAMPLE
    (tmp_path / "adapter.py").write_text(EXAMPLE.replace(*edit) if edit else EXAMPLE)
    return "--adapter-command", sys.executable, "--adapter-arg", "adapter.py"


def test_the_built_in_gate_passes_and_prints_no_path_or_fixture_digest(ace, ledger, tmp_path):
    done = ace(*EVALUATE, "--corpus=", "--thresholds", "")
    assert (done.code, done.err, done.json["gate"]["passed"]) == (0, "", True)
    assert read_report(done.json, "the printed report").exit_code == 0
    everything = done.out + b"".join(api.export_observations(ledger, "latest")).decode()
    for secret in (str(tmp_path), *(fixture.sha256[:16] for fixture in standard_fixtures())):
        assert secret not in everything


def test_a_failed_gate_exits_1_with_a_whole_report(ace, tmp_path):
    assert ace("recognition", "generate", "--out", "mine").code == 0
    corpus = json.loads((tmp_path / "mine/corpus.json").read_text())
    write(tmp_path / "mine/corpus.json", rename(corpus, "other.build-tool", "kimi"))
    done = ace(*EVALUATE, "--corpus", "mine/corpus.json", "--thresholds", "mine/thresholds.json")
    assert done.code == 1
    assert done.json["name_only"]["false_positive_sample_ids"] == ["other.build-tool"]
    assert "other.build-tool" in done.err


@pytest.mark.parametrize(
    "arguments", [["--corpus", "private/none.json"], ["private/corpus.json"], ["-h"], ["--what"]]
)
def test_bad_usage_exits_2_with_no_report_and_no_path(ace, arguments):
    done = ace(*EVALUATE, *arguments)
    assert (done.code, done.out) == (2, "")
    assert "private" not in done.err


def test_the_default_thresholds_follow_the_corpus_and_not_the_evaluator(tmp_path):
    path = write(tmp_path / "corpus.json", own_corpus())
    assert plan_for(path, None, "recognition-strict-1") == plan_for(path, None, None)
    assert plan_for(None, None, None).thresholds.extended
    assert not plan_for(None, None, "recognition-0.2").corpus.extended


def test_a_regressed_adapter_is_replayed_archived_audited_and_diffed(ace, ledger, tmp_path):
    assert ace(*EVALUATE, *adapter(tmp_path), "--name", "old").code == 0
    folding = adapter(tmp_path, "name.strip(", "name.lower().strip(")
    new = ace(*EVALUATE, *folding, "--name", "new", "--json")
    assert new.code == 1

    changed = ace("diff", "old", "new")
    assert changed.code == 1
    assert all(f"{name}.capitalised" in changed.out for name in ("claude", "kimi"))
    assert "own-binary" not in changed.out

    assert ace("keygen", "--name", "test", "--out", "key").code == 0
    assert ace("archive", "new", "--key", "key.key", "--out", "new.zip").code == 0
    assert ace("audit", "new.zip", "--key", "key.pub").code == 0
    (tmp_path / "adapter.py").unlink()
    assert ace("replay", "new.zip", "--key", "key.pub", "--json").json == new.json

    (tmp_path / "answers.json").write_bytes(b"".join(api.export_observations(ledger, "new")))
    assert api.import_observations(ledger, tmp_path / "answers.json") == new.json["run"]


def test_a_users_own_class_is_gated_with_fixtures_of_its_own(ace, tmp_path):
    corpus = own_corpus(extended=True)
    corpus["fixtures"] = [fixture.form() for fixture in standard_fixtures()]
    (tmp_path / "corpus.json").write_text(json.dumps(corpus).replace("kimi", "rover"))
    done = ace(*EVALUATE, "--corpus", "corpus.json", *adapter(tmp_path, "kimi", "rover"))
    assert done.code == 0, done.err
    assert done.json["name_only"]["per_class"][-1]["agent_type"] == "rover_cli"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("say(reply)", "sys.exit()"), "ended before it had answered"),
        (('"id": question["id"]', '"id": -1'), "question's id"),
        (('"confidence": "none"', '"confidence": 0'), "malformed_classification"),
        (('"agent_types": classes', '"agent_types": classes[1:]'), "inactive_class"),
    ],
)
def test_a_broken_adapter_gives_no_report(ace, ledger, tmp_path, edit, words):
    done = ace(*EVALUATE, *adapter(tmp_path, *edit))
    assert (done.code, done.out) == (2, "")
    assert -1 < done.err.index(words) < (done.err + "gave_up").index("gave_up")
    exported = tmp_path / "answers.json"
    exported.write_bytes(b"".join(api.export_observations(ledger, "latest")))
    recorded = api.replay(ledger, "latest")
    assert api.import_observations(ledger, exported) == recorded.digest
    assert not any(case.findings for case in recorded.outcome.cases)


def test_an_answer_file_that_leaves_a_sample_out_does_not_pass(ledger, tmp_path):
    answers = json.loads(
        b"".join(api.export_observations(ledger, gate(ledger, own_corpus()).digest))
    )
    del answers["labelled_corpus"], answers["thresholds"]
    first = answers["answers"].pop(0)
    path = write(tmp_path / "answers.json", answers)
    outcome = api.replay(ledger, api.import_observations(ledger, path)).outcome
    assert (outcome.exit_code, outcome.cases[0].verdict) == (2, "HARNESS_ERROR")
    answers["answers"] += [first, first]
    with pytest.raises(AceError, match="a second answer"):
        api.import_observations(ledger, write(path, answers))


def test_the_story_marks_the_answer_that_was_wrong(ledger):
    judged = gate(ledger, rename(own_corpus(), "claude.genuine-native", "codex"))
    told = tell(judged, "claude.genuine-native")
    text = story_text(told.outcome, told.story)
    assert "recognized as codex_cli" in text
    assert text.count("<< VIOLATION (event") == 2


def test_a_missing_threshold_is_refused_unless_upstreams_evaluator_is_named(ace, tmp_path):
    write(tmp_path / "t.json", own_thresholds(minimum_supported_recall=None))
    assert ace(*EVALUATE, "--thresholds", "t.json").refused("minimum_supported_recall")
    assert ace(*EVALUATE, "--thresholds", "t.json", "--evaluator", "recognition-0.2").code == 0


@pytest.mark.parametrize("reference", ["..", "a/..", "~/notes", "C:/notes", "file:///home/me"])
def test_a_reference_to_a_private_path_is_refused(tmp_path, reference):
    corpus = own_corpus()
    corpus["samples"][0]["provenance"]["reference"] = reference
    path = write(tmp_path / "corpus.json", corpus)
    assert plan_for(path, None, "recognition-0.2")
    with pytest.raises(AceError, match="private path"):
        plan_for(path, None, None)


def test_export_keeps_the_self_test_mark_and_answers_find_their_built_in_corpus(ledger, tmp_path):
    digest = gate(ledger, own_corpus(True), own_thresholds(True)).digest
    answers = json.loads(b"".join(api.export_observations(ledger, digest)))
    del answers["labelled_corpus"], answers["thresholds"]
    assert api.import_observations(ledger, write(tmp_path / "answers.json", answers)) == digest
    assert api.replay(ledger, digest).evaluator.run.self_test
