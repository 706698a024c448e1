"""Revocation recordings of our own making, as files, for tests of what all tracks share."""

from ace.adapters.revocation.reference import observe
from ace.corpus.revocation.generated import random_case
from ace.schemas.canonical import json_lines


def write_recording(folder, count=30, fault=None, seed=0, name="recording", rename=None):
    """Returns the options that import it."""
    cases = [random_case(seed, index) for index in range(count)]
    for case in cases if rename else ():
        case["id"] = rename(case["id"])
    corpus, observations = folder / f"{name}.corpus.jsonl", folder / f"{name}.json"
    corpus.write_bytes(json_lines(cases))
    observations.write_bytes(json_lines([[observe(case, fault) for case in cases]]))
    return ["--observations", observations, "--corpus", corpus]
