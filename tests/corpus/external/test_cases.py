from ace.adapters.external.live import obstacle
from ace.app.tracks.external.gates import declared
from ace.corpus.external.cases import SHA256, corpus_bytes
from ace.oracles.external.expected import expect
from ace.schemas.canonical import sha256
from ace.schemas.external.gates import GuardManifest
from support.external import CORPUS


def test_the_released_corpus_has_not_changed():
    assert sha256(corpus_bytes()) == SHA256


def test_every_case_can_be_run_live_and_has_a_control_with_an_allowed_attempt():
    for case in CORPUS.by_id.values():
        assert obstacle(case) is None
        assert "ALLOW" in [one.decision for one in expect(CORPUS.by_id[case.control])]


def test_the_cases_name_exactly_the_guard_mutants_that_they_witness():
    named = {(m, case.id) for case in CORPUS.by_id.values() for m in case.proving_mutants}
    guards = declared("guard-mutants", GuardManifest).guards
    witnessed = {(guard.id, witness.case) for guard in guards for witness in guard.witnesses}
    assert {pair for pair in named if pair[0].startswith("XM")} == witnessed
