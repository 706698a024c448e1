"""The docs are true: every link leads somewhere, and the README and the manual run as printed.

A page is followed from top to bottom, in one shell and a copy of the project:

- A command exits 0, unless its comment ends in `exit N`.
- In a `console` block, what follows a command must be in its output. `…` stands for any text.
- A block whose first line is `# NAME.SUFFIX` is that file, and equals it if the project has it.
- Any other Python block is run.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.project import ROOT, copy_project

MANUAL = [*sorted(ROOT.glob("docs/*.md")), ROOT / "docs/reference/conventions.md"]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def links(page):
    for token in parse(page):
        for child in token.children or ():
            if target := child.attrs.get("href") or child.attrs.get("src"):
                yield target


def anchors(page):
    tokens = parse(page)
    titles = [tokens[n + 1].content for n, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [link for link in links(page) if "://" not in link and not leads_somewhere(link)]


def steps(page):
    """Each as a shell command, its exit code, and the lines that it must print."""
    for block in (token for token in parse(page) if token.type == "fence"):
        if named := re.match(r"# (\S+\.\w+)\n", block.content):
            name, text = named[1], shlex.quote(block.content[named.end() :])
            write = f"diff {name} -" if (ROOT / name).exists() else f"cat > {name}"
            yield f"printf %s {text} | {write}", 0, []
        elif block.info == "python":
            yield f"python -c {shlex.quote(block.content)}", 0, []
        else:
            assert block.info in ("sh", "console"), f"nothing checks this block: {block.content}"
            text = block.content.replace("\\\n", "")
            for part in (
                re.split(r"(?m)^\$ ", text) if block.info == "console" else text.split("\n")
            ):
                if part:
                    command, *output = part.splitlines()
                    code = re.search(r"#.*exit (\d)$", command)
                    yield command, int(code[1]) if code else 0, output


def follow(page, folder, results, **variables):
    """Returns what went otherwise than the page says."""
    todo = list(steps(page))
    script = "".join(
        f"{{ {command}\n}} > {results}/{n}.out 2>&1; echo $? > {results}/{n}.code\n"
        for n, (command, _, _) in enumerate(todo)
    )
    # Whoever runs this file is already running the tests.
    script = script.replace("{ make test", "{ make --dry-run test")
    subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        timeout=900,
        check=True,
    )
    wrong = []
    for n, (command, code, lines) in enumerate(todo):
        output, seen = (results / f"{n}.out").read_text(), int((results / f"{n}.code").read_text())
        pieces = [piece.strip() for line in lines for piece in line.split("…")]
        if seen != code or not re.search(".*".join(map(re.escape, pieces)), output, re.DOTALL):
            wrong.append(f"{command}\nexited {seen} and printed:\n{output[-3000:]}")
    return wrong


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_every_page_is_in_an_index():
    indexes = [ROOT / "README.md", ROOT / "docs/reference/README.md"]
    linked = {(index.parent / link).resolve() for index in indexes for link in links(index)}
    assert {page.resolve() for page in PAGES} - linked == {indexes[0].resolve()}


def test_the_command_reference_is_that_of_the_commands():
    script = runpy.run_path(str(ROOT / "scripts/commands.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `python scripts/commands.py`"


def test_an_untrue_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](#other) ![c](gone.png)\n"
        "```sh\nfalse   # exit 1\nfalse\n```\n"
        "```console\n$ echo one two three\none … three\n$ echo one\ntwo\n```\n"
        "```python\nraise ValueError\n```\n"
        "```python\n# README.md\nanother text\n```\n"
    )
    (tmp_path / "README.md").write_text("a text\n")
    assert broken_links(page) == ["#other", "gone.png"]
    wrong = follow(page, tmp_path, tmp_path, PATH=path_with(Path(sys.executable).parent))
    assert [one.split()[0] for one in wrong] == ["false", "echo", "python", "printf"]


def path_with(folder):
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="module")
def readme(tmp_path_factory):
    """Following the README makes the environment in which the manual is followed."""
    folder = copy_project(tmp_path_factory.mktemp("readme"))
    wrong = follow(
        ROOT / "README.md",
        folder,
        tmp_path_factory.mktemp("results"),
        PATH=path_with(Path(sys.base_prefix, "bin")),
        PIP_CONSTRAINT=str(ROOT / "constraints.txt"),
    )
    return folder / ".venv", wrong


@pytest.mark.long
def test_the_readme_runs(readme):
    assert not readme[1], "\n".join(readme[1])


@pytest.mark.long
@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.stem)
def test_the_manual_runs(page, readme, tmp_path):
    wrong = follow(
        page, copy_project(tmp_path / "ace"), tmp_path, PATH=path_with(readme[0] / "bin")
    )
    assert not wrong, "\n".join(wrong)
