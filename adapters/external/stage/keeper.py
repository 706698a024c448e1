"""The process that ace talks to. Each line in is a case's plan, and each line out its result."""

import json
import os
import select
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from . import channel, kernel
from .plan import Plan
from .scene import Scene


def main() -> None:
    for order in map(json.loads, sys.stdin.buffer):
        try:
            _stage(Plan(**order["plan"]), Path(order["cgroup"]))
        except OSError as error:
            failed = {"name": "namespaces", "ok": False, "detail": error.strerror}
            channel.write(1, {"steps": [failed]})


def _stage(plan: Plan, cgroup: Path) -> None:
    # The host's network is left first, so that no later step can touch it.
    kernel.unshare(kernel.NEW_NETWORK)
    (cgroup / "cgroup.procs").write_text("0")
    leaf = Path(tempfile.mkdtemp(prefix="executor-", dir=cgroup))

    def play() -> None:
        kernel.die_with_parent()
        channel.write(1, Scene(plan, leaf).play())

    own_pids = kernel.own_namespace("pid")
    kernel.unshare(kernel.NEW_PIDS)
    scene = kernel.spawn(play)
    kernel.enter(own_pids)
    os.close(own_pids)
    _outlast(scene)
    with suppress(OSError):
        leaf.rmdir()


def _outlast(scene: int) -> None:
    """Wait for the scene. If ace goes first, as under `kill -9`, end the scene at once."""
    ended = os.pidfd_open(scene)
    waiting = select.poll()
    waiting.register(ended, select.POLLIN)
    waiting.register(0, select.POLLHUP)
    if abandoned := ended not in dict(waiting.poll()):
        os.kill(scene, signal.SIGKILL)
    os.close(ended)
    if os.waitpid(scene, 0)[1] and not abandoned:
        sys.exit("the scene ended before it had a result")
