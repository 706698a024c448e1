"""A random stream made of SHA-256, so that any language draws the same cases from a seed."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

T = TypeVar("T")

_WORD = 1 << 32


def _words(name: str) -> Iterator[int]:
    for block in count():
        yield from struct.unpack(">8I", hashlib.sha256(f"{name}:{block}".encode()).digest())


class Draws:
    def __init__(self, name: str) -> None:
        self.word = _words(name).__next__

    def between(self, low: int, high: int) -> int:
        """Uniform, both ends included. A draw that would favour some values is thrown away."""
        size = high - low + 1
        if size > _WORD:
            while (value := self.between(0, (size - 1) // _WORD) * _WORD + self.word()) >= size:
                pass
            return low + value
        while (word := self.word()) >= _WORD - _WORD % size:
            pass
        return low + word % size

    def pick(self, *choices: T) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def hex(self, octets: int) -> str:
        return f"{self.word():08x}"[: 2 * octets]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.between(0, len(left) - 1)) for _ in items]
