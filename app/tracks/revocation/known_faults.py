"""The reference runtime's faults, each with the witness that it must show in a corpus."""

from ace.app.files.reader import package_data, read_json
from ace.schemas.revocation.case import Corpus
from ace.schemas.revocation.self_tests import FaultCase, KnownFault


def fault_cases(corpus: Corpus) -> dict[str, FaultCase]:
    """In a corpus that has none of a fault's witnesses, any case may show its findings."""
    ids = {case.id for case in corpus.cases}
    cases = {}
    file = read_json(package_data("profiles", "revocation", "faults.json"))
    for known in file.parse_items(KnownFault):
        anywhere = known.witnesses[0].model_copy(update={"case_id": None})
        witness = next((each for each in known.witnesses if each.case_id in ids), anywhere)
        cases[known.fault] = FaultCase(claim=known.claim, witness=witness)
    return cases
