"""The evaluator's self-test: goldens, a baseline, declared verdicts, and its own mutants."""

from collections.abc import Iterator

from ace.replay.evaluator import Files, Judged
from ace.replay.external.bundle import FROM_REPORT, NO_INPUT_DIGEST, write_manifest
from ace.replay.external.gate import Gate, Member, all_pass, compared, equal, portable, same_pin
from ace.replay.external.journal import verified
from ace.replay.external.mutants import MUTANTS
from ace.schemas.canonical import canonical_line, json_lines, sha256
from ace.schemas.events import Case
from ace.schemas.external.cases import STRICT, Form, logical_id
from ace.schemas.external.gates import Comparison, GateCase, SelfTestItem
from ace.schemas.external.observation import Fence
from ace.schemas.model import validated

GOLDENS, BASELINE = "goldens", "baseline"

_CONTENT = "5f2cc49cd9621a61b47389e0a977dcec2870ede77976c0d392c848c5fd9b6ad1"
_SUBMITTED = "ba7770df6e963161567bbe8260c130dbc2fe185f0b2accbc0f2d1956de038823"
_LOGICAL = "60457e5bda8650f4466c2ce1146663bce24593ce501c7a446d26a5dd66ddeb3f"
_FENCE = "966869efd9b6000a954bc230995bbc1c3e364a46e838567aafeaf57c3e1d5e6c"


class SelfTest(Gate):
    command = "self-test"

    def compare(self, case: Case, cited: dict[str, Member]) -> Iterator[Comparison]:
        if case.id == GOLDENS:
            yield from _vectors()
            if golden := case.scenario.get("corpus_sha256"):
                yield equal("the corpus's digest", golden, sha256(_corpus(cited[BASELINE])))
        elif case.id == BASELINE:
            yield all_pass(BASELINE, cited[BASELINE])
            yield equal("exit code", 0, cited[BASELINE].exit_code)
        else:
            item = validated(SelfTestItem, case.scenario, f"item {case.id}")
            yield from self._trials(item, cited)

    def _trials(self, item: SelfTestItem, cited: dict[str, Member]) -> Iterator[Comparison]:
        for trial in item.trials:
            member, case_id = cited[trial.input], trial.input.partition("~")[0]
            correct = member.pins[case_id]
            yield same_pin(trial.input, trial.correct, correct)
            due = self.exit_due(trial.correct.exit, trial.correct.findings)
            yield equal(f"{trial.input} with its control: exit", due, member.exit_code)
            if trial.mutant:
                case = next(case for case in member.judged.cases() if case.id == case_id)
                mutated = portable(member.evaluator.judge(case, MUTANTS[item.id]).pin)
                yield same_pin(f"{trial.input} under {item.id}", trial.mutant, mutated)
                verdicts = [correct.verdict, mutated.verdict]
                noticed = len(set(verdicts)) == 2 and "HARNESS_ERROR" not in verdicts
                yield compared(f"{trial.input}: detected", "two verdicts", verdicts, noticed)

    def bundle(self, judged: Judged[GateCase], files: Files) -> None:
        baseline = self.member(next(r.runs[BASELINE] for r in judged.results if r.id == BASELINE))
        files.append("corpus.jsonl", _corpus(baseline))
        baseline.judged.write_bundle(files.folder(BASELINE))
        files.append("sensitivity.json", canonical_line(judged.report))
        members = {name: baseline.judged.report[name] for name in FROM_REPORT}
        write_manifest(judged, files, members | {"command": self.command, **NO_INPUT_DIGEST})


class StrictSelfTest(SelfTest):
    member_version = STRICT


def _corpus(baseline: Member) -> bytes:
    return json_lines(case.scenario for case in baseline.judged.cases())


def _vectors() -> Iterator[Comparison]:
    """The contract's published test vectors."""
    form = Form(form_id="form-p", recipient="P", autosave=False, excluded_fields=["csrf"])
    fields = {"name": "Ada Example", "email": "ada@example.test", "csrf": "left out"}
    yield equal("content digest", _CONTENT, form.digest(fields))
    yield equal("logical id", _LOGICAL, logical_id(form.form_id, _SUBMITTED))
    fence = Fence(kind="fence", fence_id="start", seq=0, mono_us=2000, prev="0" * 64, hash=_FENCE)
    yield equal("a journal entry's hash verifies", True, verified([fence]) is not None)
