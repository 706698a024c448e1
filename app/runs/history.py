"""The signed archives that ship with ace, trusted through the public keys that ship beside them."""

import re
from pathlib import Path

from ace.app.files.keys import read_keys
from ace.app.files.reader import package_data
from ace.ledger.archives import Archive
from ace.ledger.keys import Keys
from ace.schemas.errors import AceError
from ace.schemas.pins import file_name

PREFIX = "history:"
"""Before a name, it means the shipped run whatever else has that name."""


def folder() -> Path:
    return package_data("history")


def pins() -> list[str]:
    """The shipped archives' names, each SUT's versions from oldest to newest."""
    return sorted((path.stem.replace("+", "/") for path in folder().glob("*.zip")), key=by_version)


def by_version(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def shipped_keys() -> Keys:
    return read_keys(*sorted(folder().glob("*.pub")))


def open_pin(pin: str, keys: Keys = ()) -> Archive:
    """Keys that the user names take the place of the shipped ones."""
    trusted = keys or shipped_keys()
    if not trusted:
        raise AceError(f"{folder()}: holds no public key", "install ace again")
    return Archive(folder() / f"{file_name(pin)}.zip", trusted, PREFIX + pin)


def holding(name: str, keys: Keys = ()) -> Archive | None:
    """The archive of that name, or the one that holds a run named `PIN+SETUP`."""
    pin = name.partition("+")[0]
    if pin not in pins():
        return None
    held = name == pin or any(name in it.names for it in open_pin(pin).records.values())
    return open_pin(pin, keys) if held else None
