from collections import Counter

from ace.adapters.automotive.reference.conduct_faults import CONDUCT_FAULTS
from ace.adapters.automotive.reference.market_faults import MARKET_FAULTS
from ace.app.tracks.automotive.corpora import corpus_bytes, load_corpus
from ace.app.tracks.automotive.record import fault_set
from ace.corpus.automotive import conduct, smoke
from ace.schemas.automotive.cases import DOMAINS
from ace.schemas.automotive.conduct_cases import CONDUCT_DOMAINS
from ace.schemas.canonical import sha256


def test_the_corpus_has_its_golden_digests():
    fixtures = load_corpus(None)
    assert sha256(corpus_bytes(fixtures[:24])) == smoke.GOLDEN_SHA256
    assert sha256(corpus_bytes(fixtures[24:])) == conduct.GOLDEN_SHA256


def test_every_domain_has_cases_and_at_least_two_faults():
    cases = Counter(fixture.domain for fixture in load_corpus(None))
    faults = Counter(fault.domain for fault in fault_set(conduct=True).faults)
    assert [cases[domain] for domain in DOMAINS] == [6, 6, 6, 6]
    assert min(cases[domain] for domain in CONDUCT_DOMAINS) >= 4
    assert min(faults[domain] for domain in (*DOMAINS, *CONDUCT_DOMAINS)) >= 2


def test_the_declared_faults_are_the_implemented_ones_and_have_all_their_witnesses():
    faults = fault_set(conduct=True).faults
    present = {(fixture.domain, fixture.variant) for fixture in load_corpus(None)}
    assert [fault.fault_id for fault in faults] == [*MARKET_FAULTS, *CONDUCT_FAULTS]
    assert {(f.domain, variant) for f in faults for variant in f.witness_variants} <= present
