import threading
import time
from dataclasses import replace

import pytest

from ace.adapters.recognition.fingerprints import Matcher
from ace.adapters.recognition.names import Classifier, built_in_registry
from ace.adapters.recognition.pool import LARGEST, Bounds, Job, Pool, Resolved, Unresolved
from ace.corpus.recognition.designed import built_in
from ace.schemas.errors import AceError

CLASSIFIER = Classifier(built_in_registry())
CORPUS = built_in()
GENUINE = CORPUS.fixture_table["claude.native.v1"].text.encode()
ONE = Bounds(workers=1, seconds=60)


def job(handle, name="claude", **others):
    return Job(CLASSIFIER.classify(name, ""), "native", handle, **others)


class Bench:
    """A pool whose resolver and observer do what each job's handle says."""

    def __init__(self, bounds=ONE):
        self.seen, self.released = [], []
        self.holding, self.go = threading.Event(), threading.Event()
        matcher = Matcher(CORPUS.registry, CLASSIFIER.active)
        self.pool = Pool(matcher, self.resolve, self.observe, self.released.append, bounds)

    def resolve(self, handle):
        match handle:
            case "resolver fails":
                raise RuntimeError
            case "resolver exits":
                raise SystemExit
            case "reading fails":
                return Resolved(bytes(1 // n) for n in (1, 0))
            case "gone":
                raise Unresolved("process_exited")
            case "success" | "no such outcome":
                raise Unresolved(handle)
            case "slow":
                time.sleep(0.01)
            case "held" | "until closed":
                self.holding.set()
                assert (self.go if handle == "held" else self.pool.closed).wait(60)
        return Resolved([b"other" if handle == "foreign" else GENUINE], "linked")

    def observe(self, handle, observation):
        self.seen.append((handle, observation["outcome"], self.counted))
        if handle == "observer fails":
            raise RuntimeError

    @property
    def counted(self):
        return {name: count for name, count in self.pool.counters.items() if count}

    def run(self, *jobs):
        with self.pool:
            assert [self.pool.submit(one) for one in jobs] == ["queued"] * len(jobs)
            self.pool.wait()
        return self.counted


@pytest.mark.parametrize(
    "failure",
    [
        "resolver fails",
        "resolver exits",
        "reading fails",
        "observer fails",
        "success",
        "no such outcome",
    ],
)
def test_a_pool_of_one_survives_a_failure_and_counts_only_worker_unavailable(failure):
    bench = Bench()
    assert bench.run(job(failure), job("next")) == {"worker_unavailable": 1, "success": 1}
    assert bench.released == [failure, "next"]
    assert bench.seen[-1] == ("next", "success", {"worker_unavailable": 1})
    assert len(bench.seen) == (2 if failure == "observer fails" else 1)


@pytest.mark.parametrize(
    ("bounds", "submitted", "outcome"),
    [
        (ONE, job("foreign"), "digest_mismatch"),
        (ONE, job("gone"), "process_exited"),
        (replace(ONE, file_bytes=len(GENUINE)), job("a"), "success"),
        (replace(ONE, file_bytes=len(GENUINE) - 1), job("a"), "size_exceeded"),
        (replace(ONE, seconds=0.001), job("slow"), "deadline_exceeded"),
        (ONE, job("a", arguments=["x"] * 65), "argument_limit_exceeded"),
        (ONE, job("a", arguments=["x" * 20_000]), "argument_limit_exceeded"),
    ],
)
def test_an_outcome_is_observed_and_only_then_counted(bounds, submitted, outcome):
    bench = Bench(bounds)
    assert bench.run(submitted) == {outcome: 1}
    assert bench.seen == [(submitted.handle, outcome, {})]


def test_a_full_queue_refuses_at_once():
    bench = Bench(replace(ONE, queue=1))
    bench.pool.submit(job("held"))
    assert bench.holding.wait(60)
    assert [bench.pool.submit(job(name)) for name in "ab"] == ["queued", "queue_saturated"]
    assert bench.released == ["b"]
    bench.go.set()
    assert bench.run() == {"success": 2, "queue_saturated": 1}


def test_closing_releases_running_and_queued_jobs_uncounted():
    bench = Bench()
    bench.pool.submit(job("until closed"))
    bench.pool.submit(job("waiting"))
    assert bench.holding.wait(60)
    bench.pool.close()
    assert (bench.counted, bench.seen, bench.released) == ({}, [], ["until closed", "waiting"])
    assert bench.pool.submit(job("late")) == "worker_unavailable"
    assert bench.counted == {"worker_unavailable": 1}


@pytest.mark.parametrize("name", ["bash", "gemini"])
def test_a_candidate_with_no_rule_of_its_kind_is_dropped_uncounted(name):
    bench = Bench()
    assert bench.pool.submit(job("a", name)) == "dropped"
    assert (bench.run(), bench.released) == ({}, ["a"])


def test_bounds_default_when_not_positive_and_have_a_ceiling():
    assert Bounds(0, -1, 0, 0, 0, 0).settled() == Bounds(64, 2, 0.5, 32 << 20, 16 << 10, 64)
    assert LARGEST.settled() == LARGEST
    with pytest.raises(AceError, match="workers is 33"):
        Bounds(workers=33).settled()
