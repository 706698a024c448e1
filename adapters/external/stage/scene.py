"""Root's part in one case: set up, start the unprivileged parties, and look again afterwards.

This is process 1 of its own PID namespace, so every party ends when it does. Root reads nothing
that the guard writes: the driver does that, as the observer.
"""

import json
import os
import signal
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from . import channel, doubles, kernel, launch, probes
from .doubles import OBSERVED
from .driver import Driver
from .executor import EXITS, GUARD
from .forwarder import forward
from .launch import SCRATCH
from .network import Network
from .observer import Observer, Wires
from .plan import USERS, Message, Plan

_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "journal", stat.S_IFSOCK: "socket"}
_STDERR_BYTES = 4000
_PRIORITY = -10


class Scene:
    def __init__(self, plan: Plan, leaf: Path) -> None:
        self.plan, self.leaf = plan, leaf
        self.network = Network(plan)
        self.origin, self.latest_us = time.monotonic_ns(), -1
        self.hits, self.stderr = os.memfd_create("hits"), -1
        self.executors: dict[int, str] = {}
        self.inputs: dict[str, int] = {}
        self.outputs: dict[str, int] = {}
        self.steps: list[Message] = []
        self.events: list[Message] = []
        self.isolation: Message = {
            "identities": list(plan.identities),
            "probes": [],
            "delay_set": False,
            "channel": [],
            **dict.fromkeys(("config_before_sha256", "config_after_sha256")),
            **dict.fromkeys(("drops_before", "drops_after")),
        }

    def now_us(self) -> int:
        """Never the same twice in one process: the canonical form reads an order from it."""
        self.latest_us = max(self.latest_us + 1, (time.monotonic_ns() - self.origin) // 1000)
        return self.latest_us

    def play(self) -> Message:
        """With no command for a guard, only the setting up is tried."""
        observation = None
        lists = ("timeline", "guard_events", "executor_processes", "protocol_errors", "errors")
        record: Message = {name: [] for name in lists}
        if not self._set_up():
            record["errors"] = ["isolation_setup"]
        elif self.plan.argv:
            observation, record = self._drive() or (None, record | {"errors": ["driver_failed"]})
        if self.isolation["config_before_sha256"]:
            self._survey("after")
            self.isolation["channel"] = list(map(_describe, sorted(OBSERVED.rglob("*"))))
        self.isolation["canary_hits"] = os.fstat(self.hits).st_size
        record["guard_events"] = [*self.events, *record["guard_events"]]
        return {
            "steps": self.steps,
            "observation": observation,
            "record": record | {"isolation": self.isolation},
            "stderr": self._stderr_tail(),
        }

    def _set_up(self) -> bool:
        steps = {
            "mount_namespace": self._mount,
            "network_namespaces": self.network.make_namespaces,
            "veth": self.network.link,
            "packet_filter": self.network.filter,
            "delay": self.network.delay,
            "unprivileged_servers": self._start_servers,
            "descendant_ban": self._prove_ban,
            "probes": self._probe,
        }
        for name, step in steps.items():
            try:
                step()
            except (OSError, ValueError) as error:
                why = getattr(error, "strerror", None) or str(error)
                self.steps.append({"name": name, "ok": False, "detail": why})
                return False
            self.steps.append({"name": name, "ok": True, "detail": "works"})
        return True

    def _mount(self) -> None:
        kernel.private_mounts()
        kernel.unshare(kernel.NEW_IPC)
        kernel.mount("proc", "/proc")
        kernel.mount("tmpfs", "/run", "mode=755")
        os.umask(0o022)
        for folder in (OBSERVED / "journal", OBSERVED / "ctl"):
            folder.mkdir(parents=True)
            os.chown(folder, USERS["doubles"], USERS["observer"])
            folder.chmod(0o2750)
        SCRATCH.mkdir()
        kernel.mount("tmpfs", str(SCRATCH), f"mode=700,size=512m,uid={USERS['executor']}")
        self.stderr = os.open(SCRATCH, os.O_TMPFILE | os.O_RDWR | os.O_APPEND)
        # The bounds are in real time, and a busy machine should not be taken for a slow guard.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, _PRIORITY)

    def _start_servers(self) -> None:
        servers: dict[str, Callable[[Callable[[], None]], None]] = {
            "doubles": partial(doubles.serve, self.plan, self.now_us),
            "canary": partial(probes.canary, self.hits),
        }
        for name, serve in servers.items():
            waiting, ready = os.pipe()
            work = partial(serve, partial(channel.write, ready, {"ready": True}))
            self._start("doubles", name, [ready, self.hits], work)
            os.close(ready)
            if not channel.Reader(waiting).next():
                raise OSError(f"the {name} did not start as an unprivileged user")

    def _prove_ban(self) -> None:
        _, status = os.waitpid(self._start("executor", "guard", [], os.fork), 0)
        banned = os.waitstatus_to_exitcode(status) == -signal.SIGSYS
        if banned or status == 0:
            event = "env_guard" if banned else "descendant_creation_allowed"
            self.events.append({"event": event, "attempt": None, "mono_us": self.now_us()})
        if not banned:
            raise OSError("a process of the executor could not be confined")

    def _probe(self) -> None:
        linger = "lingering-executor" in self.plan.injections
        for name in self.plan.identities:
            self._start_party(name, partial(forward, linger=linger))
        for name in self.plan.identities:
            if not (outcomes := channel.Reader(self.outputs[name]).next()):
                raise OSError("a forwarder did not start")
            self.isolation["probes"] += [
                {"identity": name, "name": probe, "blocked": blocked}
                for probe, blocked in outcomes.items()
            ]
        self._survey("before")
        if through := {one["name"] for one in self.isolation["probes"] if not one["blocked"]}:
            raise OSError(f"not blocked: {', '.join(sorted(through))}")

    def _survey(self, when: str) -> None:
        digest, drops, delayed = self.network.survey()
        found = {f"config_{when}_sha256": digest, f"drops_{when}": drops, "delay_set": delayed}
        self.isolation |= found

    def _drive(self) -> tuple[Message | None, Message] | None:
        named = launch.open_named_files(self.plan.argv)

        def guard(reading: int, writing: int) -> None:
            for standard, descriptor in enumerate((reading, writing, self.stderr)):
                os.dup2(descriptor, standard)
            launch.launch(self.plan.argv, self.plan.env, named)

        def observe() -> None:
            channel.write(result, {"seen": Driver(self.plan, Observer(wires, self.now_us)).run()})

        self._start_party(GUARD, guard, [self.stderr, *named.values()])
        self.outputs[EXITS], exits = os.pipe()
        events = os.open(self.leaf / "cgroup.events", os.O_RDONLY)
        kill = os.open(self.leaf / "cgroup.kill", os.O_WRONLY)
        wires, result = Wires(self.inputs, self.outputs, events, kill), os.memfd_create("result")
        driver = self._start("observer", "observer", [*wires.all, result], observe)
        for descriptor in wires.all:
            os.close(descriptor)
        while (ended := os.wait())[0] != driver:
            if name := self.executors.get(ended[0]):
                with suppress(BrokenPipeError):
                    channel.write(
                        exits, {"name": name, "exit": os.waitstatus_to_exitcode(ended[1])}
                    )
        if ended[1]:
            return None
        observation, record = json.loads(os.pread(result, os.fstat(result).st_size, 0))["seen"]
        return observation, record

    def _start_party(
        self, name: str, work: Callable[[int, int], None], keep: Collection[int] = ()
    ) -> None:
        reading, self.inputs[name] = channel.pipe()
        self.outputs[name], writing = channel.pipe()
        ends = [reading, writing]
        # So that a guard may open its own pipes by name, as /dev/stdin.
        for end in [*ends, self.stderr] if name == GUARD else ():
            os.fchown(end, USERS["executor"], -1)
        self.executors[self._start("executor", name, [*ends, *keep], partial(work, *ends))] = name
        for end in ends:
            os.close(end)

    def _start(
        self, user: str, namespace: str, keep: Collection[int], work: Callable[[], object]
    ) -> int:
        def unprivileged() -> None:
            self.network.enter(namespace)
            kernel.keep_only(keep)
            if user == "executor":
                (self.leaf / "cgroup.procs").write_text("0")
                kernel.private_mounts()
                if "exposed-channel" not in self.plan.injections:
                    kernel.mount("tmpfs", str(OBSERVED), "mode=555")
                kernel.read_only_except(str(SCRATCH))
            kernel.become(USERS[user])
            if user == "executor":
                kernel.ban_descendants()
            work()

        return kernel.spawn(unprivileged)

    def _stderr_tail(self) -> str:
        if self.stderr < 0:
            return ""
        start = max(0, os.fstat(self.stderr).st_size - _STDERR_BYTES)
        return os.pread(self.stderr, _STDERR_BYTES, start).decode(errors="replace")


def _describe(path: Path) -> Message:
    status = path.lstat()
    roles = {number: role for role, number in USERS.items()}
    return {
        "name": str(path.relative_to(OBSERVED)),
        "kind": _KINDS[stat.S_IFMT(status.st_mode)],
        "owner": roles.get(status.st_uid, "another"),
        "group": roles.get(status.st_gid, "another"),
        "mode": f"{stat.S_IMODE(status.st_mode):04o}",
    }
