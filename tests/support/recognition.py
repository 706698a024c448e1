"""Editing a recognition corpus, and gating it in this process."""

import json

from ace.app import api
from ace.app.runs.record import record
from ace.app.tracks.recognition.plan import Plan, load_thresholds
from ace.app.tracks.recognition.record import built_in_run
from ace.corpus.recognition.designed import built_in
from ace.schemas.recognition.corpus import Corpus
from ace.schemas.recognition.thresholds import Thresholds


def own_corpus(extended=False):
    return built_in(extended=extended).form()


def own_thresholds(extended=False, **changes):
    return load_thresholds(None, extended=extended).dump() | changes


def sample(corpus, sample_id):
    [found] = [one for one in corpus["samples"] if one["sample_id"] == sample_id]
    return found


def rename(corpus, sample_id, name):
    found = sample(corpus, sample_id)
    found["input"] = {"comm": name, "executable_basename": name}
    found["signals"] |= {"comm_available": True, "executable_basename_available": True}
    return corpus


def remove(corpus, *sample_ids):
    for sample_id in sample_ids:
        corpus["samples"].remove(sample(corpus, sample_id))
    return corpus


def gate(ledger, corpus, thresholds=None, evaluator=None):
    thresholds = Thresholds.model_validate(thresholds or own_thresholds())
    digest = record(ledger, built_in_run(Plan(Corpus.model_validate(corpus), thresholds)))
    return api.replay(ledger, digest, evaluator=evaluator)


def write(path, value):
    path.write_text(json.dumps(value))
    return path
