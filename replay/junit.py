"""An outcome as JUnit XML, with one test case for each case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ace.schemas.outcome import CaseOutcome, Outcome
from ace.schemas.text import printable

_TAGS = {"VIOLATION": "failure", "UNASSESSABLE": "error", "HARNESS_ERROR": "error", None: "skipped"}


def junit(outcome: Outcome, digest: str) -> bytes:
    root = Element("testsuites", name="ace")
    suite = SubElement(root, "testsuite", name=f"ace.{outcome.track}")
    properties = SubElement(suite, "properties")
    for name, value in {"run": digest, "evaluator": outcome.evaluator, "sut": outcome.sut}.items():
        SubElement(properties, "property", name=name, value=printable(value or ""))
    for group, cases in (("", outcome.cases), (".supplement", outcome.supplement or ())):
        for case in cases:
            _add(suite, f"ace.{outcome.track}{group}", case, _tag(case))
    if outcome.run_findings or outcome.run_errors:
        # Without this, a run that fails as a whole would look green.
        whole = CaseOutcome(
            "(the run as a whole)",
            "HARNESS_ERROR" if outcome.run_errors else "VIOLATION",
            outcome.run_findings,
            errors=outcome.run_errors,
        )
        _add(suite, f"ace.{outcome.track}", whole, _tag(whole))
    counted = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, child in counted.items():
        for element in (root, suite):
            element.set(name, str(len(suite.findall(f"testcase{child}"))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _tag(case: CaseOutcome) -> str | None:
    if case.verdict == "PASS":
        return None if case.accepted else "error"
    # A case that declares that it cannot be assessed neither passes nor breaks the build.
    return "skipped" if case.accepted else _TAGS[case.verdict]


def _add(suite: Element, group: str, case: CaseOutcome, tag: str | None) -> None:
    test = SubElement(suite, "testcase", classname=group, name=printable(case.id))
    if tag:
        reasons = [printable(reason) for reason in case.reasons]
        result = SubElement(test, tag, message=reasons[0] if reasons else case.label)
        result.set("type", case.label)
        result.text = "\n".join(reasons)
