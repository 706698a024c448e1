"""A script: prints the file name and SHA-256 of every wheel that pip can see of some packages.

No pip command lists the wheels of other platforms, and only pip knows the user's indexes,
credentials and certificates. So this uses pip's internals, in a process of its own; if they have
changed it fails, and the caller does without.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any


def wheels(names: list[str]) -> Iterator[tuple[str, str]]:
    collecting = import_module("pip._internal.index.collector")
    command = import_module("pip._internal.commands").create_command("download")
    options, _ = command.parse_args(["--no-input"])
    with command.main_context():
        collector = collecting.LinkCollector.create(command.get_default_session(options), options)

        def links_on(page: Any) -> Any:
            response = collector.fetch_response(page)
            return collecting.parse_links(response) if response else []

        for name in names:
            for sources in collector.collect_sources(name, links_on):
                for source in filter(None, sources):
                    for link in (*source.page_candidates(), *source.file_links()):
                        if link.is_wheel and (digest := _digest(link)):
                            yield link.filename, digest


def _digest(link: Any) -> str | None:
    if link.hash_name == "sha256":
        return str(link.hash)
    return hashlib.sha256(Path(link.file_path).read_bytes()).hexdigest() if link.is_file else None


if __name__ == "__main__":
    print(json.dumps(list(wheels(sys.argv[1:]))))
