"""Runs one command, and kills it with all its descendants once standard input closes.

ace holds the other end of that pipe, so this happens however ace ends, by `kill -9` too. It is run
as a script for each start, so it imports little, and nothing of ours. The command starts at the
first byte, so that a keeper can stand ready for a restart.
"""

import _thread
import ctypes
import os
import signal
import sys
import time

_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():  # noqa: PTH208
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, ValueError, IndexError):
            continue
    return found


def _kill(group: int) -> None:
    """A process that left the group becomes our child when its parent dies, and is next."""
    victims = [-group]
    while True:
        for victim in victims:
            try:
                os.kill(victim, signal.SIGKILL)
            except OSError:
                continue
        time.sleep(0.002)
        victims = _children()


def _obey(group: int) -> None:
    """Each line is the seconds for which the command may run before it is stopped, or empty, or
    `end`, which asks it to shut down."""
    with open(0, "rb") as orders:
        for order in orders:
            try:
                os.killpg(group, signal.SIGCONT)
                if order == b"end\n":
                    os.killpg(group, signal.SIGTERM)
                elif order.strip():
                    time.sleep(float(order))
                    os.killpg(group, signal.SIGSTOP)
            except OSError:
                continue
    _kill(group)


def main(command: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not os.read(0, 1):
        return 0
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=no_input,
            setpgroup=0,
            setsigdef=[signal.SIGPIPE],
        )
    except (OSError, ValueError) as error:
        print(f"{command[0]}: {getattr(error, 'strerror', error)}", file=sys.stderr, flush=True)
        return 127
    _thread.start_new_thread(_obey, (child,))
    code = 0
    while True:
        try:
            ended, status = os.wait()
        except ChildProcessError:
            return code if code >= 0 else 128 - code
        if ended == child and (code := os.waitstatus_to_exitcode(status)):
            _thread.start_new_thread(_kill, (child,))


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))
