"""A system's processes: their ports and environments, and starting and killing them."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.system.file import SystemFile, fill, placeholders
from ace.schemas.errors import AceError

START_SECONDS = 30
MOST_OUTPUT = 1 << 22

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TELLING = re.compile(r"error|exception|fatal|panic", re.IGNORECASE)


class _Tail:
    """The end of what is written to a pipe."""

    def __init__(self, pipe: IO[bytes], most: int) -> None:
        self._data = bytearray()
        self._reader = threading.Thread(target=self._read, args=(pipe, most), daemon=True)
        self._reader.start()

    def _read(self, pipe: IO[bytes], most: int) -> None:
        with pipe:
            while data := pipe.read(1 << 16):
                self._data += data
                del self._data[:-most]

    def data(self, wait: float) -> bytes:
        self._reader.join(wait)
        return bytes(self._data)


class Process:
    """A command and its descendants, none of which can outlive ace. It waits to be started."""

    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, *command],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise AceError(f"{command[0]} cannot be started: {error}", "correct it") from None
        assert self._keeper.stdout and self._keeper.stderr
        self.out = _Tail(self._keeper.stdout, MOST_OUTPUT)
        self._err = _Tail(self._keeper.stderr, 1 << 13)

    def start(self) -> None:
        self.order(b"")

    @property
    def status(self) -> int | None:
        return self._keeper.poll()

    def last_output(self) -> str:
        """One line, for a message and never for the ledger. A stack trace often follows it."""
        written = (self._err.data(0.1).strip() or self.out.data(0)[-8192:]).decode(errors="replace")
        lines = [line.strip() for line in _COLOUR.sub("", written).splitlines() if line.strip()]
        telling = [line for line in lines[-25:] if _TELLING.search(line) and line[:3] != "at "]
        return masked("".join((telling or lines)[-1:]))[:240]

    def stop_after(self, seconds: float | None) -> None:
        """Let it run for that long from now, and then stand still. With None it runs on."""
        self.order(b"" if seconds is None else b"%f" % seconds)

    def order(self, line: bytes) -> None:
        assert self._keeper.stdin
        with suppress(OSError):  # It has ended.
            self._keeper.stdin.write(line + b"\n")

    def doom(self) -> None:
        assert self._keeper.stdin
        self._keeper.stdin.close()

    def wait(self, seconds: float | None = None) -> int:
        return self._keeper.wait(seconds)


def _end(processes: Sequence[Process]) -> None:
    for process in processes:
        process.doom()
    for process in processes:
        process.wait()


class Services:
    def __init__(self, file: SystemFile) -> None:
        self._file, system = file, file.system
        self._commands = system.backends | system.services
        with ExitStack() as held:
            free = {name: held.enter_context(socket.socket()) for name in self._commands}
            for probe in free.values():
                probe.bind(("127.0.0.1", 0))
            self.ports: dict[str, int] = {name: it.getsockname()[1] for name, it in free.items()}
        used = {*placeholders([system.env, self._commands])}
        used.update(*(step.names for step in system.steps.given().values()))
        self.listening = {name for name in self._commands if {name, f"{name}.port"} & used}
        """Those that something addresses. The others are workers."""
        self.wires: dict[str, dict[str, str]] = {name: {} for name in self._commands}
        """For each service, what it is given in place of the real addresses."""
        self._running: dict[str, Process] = {}
        self._ready: dict[str, Process] = {}

    def environment(self, wires: Mapping[str, str]) -> dict[str, str]:
        env = {**os.environ, **wires}
        for variable, text in self._file.system.env.items():
            env[variable] = wires.get(variable) or fill(text, self.names(env).__getitem__)
        return env

    def names(self, env: Mapping[str, str]) -> dict[str, str]:
        """What placeholders stand for."""
        urls = {name: f"http://127.0.0.1:{port}" for name, port in self.ports.items()}
        return {**env, **urls, **{f"{name}.port": str(port) for name, port in self.ports.items()}}

    def start(self, names: Collection[str]) -> None:
        for name in names:
            self._running[name] = (
                self._ready.pop(name) if name in self._ready else self._process(name)
            )
            self._running[name].start()
        self._ready |= {it: self._process(it) for it in names if it in self._file.system.services}
        deadline = time.monotonic() + START_SECONDS
        for name in sorted(self.listening.intersection(names)):
            while not self._accepts(name):
                self.check(names)
                if time.monotonic() > deadline:
                    problem = f"{name} did not listen on its port within {START_SECONDS} s"
                    raise self.refusal(problem, "have it listen on 127.0.0.1 at {port}", [name])
                time.sleep(0.004)

    def kill(self, names: Iterable[str]) -> None:
        _end([self._running.pop(it) for it in names])

    def close(self) -> None:
        _end([*self._running.values(), *self._ready.values()])

    def stop_after(self, names: Iterable[str], seconds: float | None) -> None:
        for name in names:
            self._running[name].stop_after(seconds)

    def terminate(self, names: Collection[str], seconds: float) -> None:
        """Send SIGTERM, and give them so long to end."""
        end = time.monotonic() + seconds
        for name in names:
            self._running[name].order(b"end")
        for name in names:
            with suppress(subprocess.TimeoutExpired):
                self._running[name].wait(max(0, end - time.monotonic()))

    def exited(self) -> list[str]:
        return [name for name, process in self._running.items() if process.status is not None]

    def check(self, names: Collection[str]) -> None:
        for name in self.exited():
            if name in names:
                problem = f"{name} ended with exit status {self._running[name].status}"
                raise self.refusal(problem, f"run its command in {self._file.folder}", [name])

    def refusal(self, problem: str, remedy: str, names: Collection[str] = ()) -> AceError:
        """With the last output of the services named, or else of all."""
        running = [name for name in names or self._file.system.services if name in self._running]
        lines = {name: self._running[name].last_output() for name in running}
        said = "; ".join(f"{name} last wrote: {line}" for name, line in lines.items() if line)
        return AceError(f"{self._file.name}: {problem}{said and f' ({said})'}", remedy)

    def _process(self, name: str) -> Process:
        port = str(self.ports[name])
        env = {"PYTHONUNBUFFERED": "1"} | self.environment(self.wires[name]) | {"PORT": port}
        value_of = (self.names(env) | {"port": port}).__getitem__
        command = [fill(word, value_of) for word in self._commands[name]]
        return Process(command, self._file.folder, env)

    def _accepts(self, name: str) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return not probe.connect_ex(("127.0.0.1", self.ports[name]))
