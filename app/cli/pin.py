from pathlib import Path

import click
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ace.adapters.pinning.resolving import resolve
from ace.app.cli import options
from ace.app.cli.terminal import say
from ace.app.files.writer import write_file
from ace.schemas.canonical import pretty
from ace.schemas.errors import AceError
from ace.schemas.model import validated
from ace.schemas.pins import PackagePin
from ace.schemas.text import plural


@options.command(
    "pin", example="ace pin openai-agents==0.17.0 --constraint openai==2.26.0 --out sut.lock.json"
)
@click.argument("release", metavar="PACKAGE==VERSION")
@click.option(
    "--with", "others", metavar="REQUIREMENT", multiple=True, help="Install this too. Repeatable."
)
@click.option(
    "--constraint",
    "constraints",
    metavar="REQUIREMENT",
    multiple=True,
    help="Limit a dependency's version, as old releases often need. Repeatable.",
)
@click.option("--adapter", metavar="NAME", help="Name the shipped adapter that drives it.")
@click.option("--profile", metavar="FILE", help="Name its capability profile.")
@click.option("--supplement", metavar="FILE", help="Name its supplement.")
@click.option("--out", type=options.FILE, help="By default PACKAGE-VERSION.lock.json; - to print.")
def pin(
    release: str,
    others: tuple[str, ...],
    constraints: tuple[str, ...],
    out: Path | None,
    **named: str | None,
) -> None:
    """Write a lock: one release of a package, with every dependency's version and wheel hashes.

    The wheels are looked up as pip is configured to; the lock holds no address.
    """
    wanted = _requirement(release)
    exact = [one.operator == "==" and "*" not in one.version for one in wanted.specifier]
    if exact != [True] or wanted.marker:
        raise AceError(f"{release}: not one exact version", f"write {wanted.name}==VERSION")
    packages = resolve(
        [str(wanted), *(str(_requirement(text)) for text in others)],
        [str(_requirement(text)) for text in constraints],
    )
    [sut] = [package for package in packages if package.name == canonicalize_name(wanted.name)]
    content = {
        "sut": sut.name,
        "sut_version": sut.version,
        **{member: named[member] for member in sorted(named) if named[member] is not None},
        "packages": [package.dump() for package in packages],
    }
    lock = validated(PackagePin, content, "the lock", "correct that option")
    out = out or Path(f"{sut.name}-{sut.version}.lock.json")
    write_file(out, [pretty(content, sort_keys=False)])
    wheels = sum(len(package.sha256) for package in packages)
    counts = f"{plural(len(packages), 'package')}, {plural(wheels, 'wheel')}"
    say(f"Pinned {lock.identity} in {out}: {counts}.", stderr=str(out) == "-")


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise AceError(f"{text!r} is not a requirement", "write it like openai==2.26.0") from None
    if requirement.url:
        problem = f"{requirement.name}: a lock holds no URL"
        raise AceError(problem, "put its wheel in a folder, and name that in PIP_FIND_LINKS")
    return requirement
