"""The static check that a mutant is the fault that its manifest says, where cases can reach it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ace.adapters.acs.source_spans import changes_of, function_lines
from ace.schemas.acs.mutants import Mutant, Reachability

FEWEST_CANDIDATES = 3
SHORTEST_EXPLANATION = 40

_NOT_SOURCES = {".git", "node_modules", ".venv"}


def check_reachability(
    root: Path, mutant: Mutant, patch: str, public_calls: Sequence[str], candidates: int
) -> Reachability:
    """`root` is the unpatched SUT."""
    target = root / mutant.target_file
    lines = _lines(target, mutant.target_function)
    changes = list(changes_of(patch))
    own = [change for change in changes if change.file == mutant.target_file]
    outside = [change.line for change in own if lines and not change.within(lines)]
    rules = {
        "the patch changes nothing": not changes,
        f"the patch touches another file than {mutant.target_file}": own != changes,
        f"{mutant.target_file} has no function {mutant.target_function}": lines is None,
        f"the patch changes lines {outside[:10]} outside {mutant.target_function}": bool(outside),
        f"fewer than {FEWEST_CANDIDATES} cases could expose it": candidates < FEWEST_CANDIDATES,
    }
    problems = [problem for problem, broken in rules.items() if broken]
    problems += _path_problems(root, mutant, public_calls)
    return Reachability(
        mutation_id=mutant.mutation_id,
        evaluation_boundary=mutant.evaluation_boundary,
        ok=not problems,
        problems=problems,
        target_file=mutant.target_file,
        target_function=mutant.target_function,
        target_function_lines=[lines[0], lines[-1]] if lines else None,
        changed_baseline_lines=[change.line for change in own],
        reachability_path=mutant.reachability_path,
        runtime_unreachability=mutant.runtime_unreachability,
        smoke_witness_candidates=candidates,
    )


def _lines(file: Path, function: str) -> range | None:
    if not file.is_file():
        return None
    return function_lines(file.read_text("utf-8-sig", errors="replace"), file.suffix, function)


def _path_problems(root: Path, mutant: Mutant, public_calls: Sequence[str]) -> Iterator[str]:
    first, explanation = mutant.reachability_path[0], mutant.runtime_unreachability
    if mutant.evaluation_boundary == "component":
        owner = mutant.target_function.partition(".")[0]
        if not first.startswith(owner):
            yield f"its path does not start at {owner}"
        if len(explanation or "") < SHORTEST_EXPLANATION:
            yield f"its runtime_unreachability has fewer than {SHORTEST_EXPLANATION} characters"
        return
    if explanation:
        yield "a runtime mutant has a runtime_unreachability"
    entry = next((call for call in public_calls if first.startswith(call)), None)
    if entry is None:
        yield f"its path does not start at a public call ({', '.join(public_calls)})"
    elif not any(_lines(file, entry) for file in _sources(root, Path(mutant.target_file).suffix)):
        yield f"the SUT has no {entry}"


def _sources(folder: Path, suffix: str) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and path.name not in _NOT_SOURCES:
            yield from _sources(path, suffix)
        elif path.suffix == suffix:
            yield path
