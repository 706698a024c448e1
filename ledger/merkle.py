"""RFC 6962 Merkle roots, in memory that grows with the logarithm of the log."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple


class Subtree(NamedTuple):
    size: int
    """A power of two."""
    hash: bytes


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def subtrees(start: int, leaves: Sequence[bytes]) -> list[Subtree]:
    """The fewest complete subtrees that cover `leaves`, the first of which is leaf `start`.

    This needs no other leaf, so stretches of one log can be hashed apart.
    """
    left: list[Subtree] = []
    right: list[Subtree] = []
    level, size = list(leaves), 1
    while level:
        if start % 2:
            left.append(Subtree(size, level.pop(0)))
            start += 1
        if len(level) % 2:
            right.append(Subtree(size, level.pop()))
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [sha256(b"\x01" + first + second).digest() for first, second in pairs]
        start, size = start // 2, size * 2
    return left + right[::-1]


class Tree:
    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[Subtree] = []
        self._leaves: list[bytes] = []
        """Counted but not yet hashed together, which is quicker for many at once."""

    def extend(self, leaves: Sequence[bytes]) -> None:
        self._leaves += leaves
        self.size += len(leaves)
        if len(self._leaves) >= 4096:
            self._fold()

    def _fold(self) -> None:
        if leaves := self._leaves:
            self._leaves, self.size = [], self.size - len(leaves)
            self.graft(subtrees(self.size, leaves))

    def graft(self, following: Iterable[Subtree]) -> None:
        """Add the `subtrees` of the leaves that come next."""
        self._fold()
        for size, node in following:
            self.size += size
            while self._peaks and self._peaks[-1].size == size:
                size, node = size * 2, sha256(b"\x01" + self._peaks.pop().hash + node).digest()
            self._peaks.append(Subtree(size, node))

    def root(self) -> bytes:
        self._fold()
        if not self._peaks:
            return sha256().digest()
        node = self._peaks[-1].hash
        for peak in reversed(self._peaks[:-1]):
            node = sha256(b"\x01" + peak.hash + node).digest()
        return node
