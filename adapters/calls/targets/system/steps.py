"""Sending a step, and reading its answer. Steps go to the real addresses, past no proxy."""

import base64
import http.client
import json
import subprocess
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.system.addresses import check_host, host_of
from ace.adapters.calls.targets.system.file import Step, SystemFile, fill, fill_json
from ace.adapters.calls.targets.system.services import MOST_OUTPUT, Process, Services
from ace.schemas.canonical import Json
from ace.schemas.errors import AceError

Ids = Mapping[str, Json]
"""A trial's own placeholders: `id` and each `prepare.KEY`."""


@dataclass(frozen=True)
class Answer:
    kind: Literal["HTTP", "exit", "none"]
    status: int = 0
    body: bytes = field(default=b"", repr=False)
    aside: str = ""
    """For a message, never for the ledger."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300 if self.kind == "HTTP" else str(self) == "exit 0"

    @property
    def broken(self) -> bool:
        """It may be the work of a fault, as when a lock's wait ran out."""
        return self.status >= 500 if self.kind == "HTTP" else not self.ok

    def __str__(self) -> str:
        return "nothing" if self.kind == "none" else f"{self.kind} {self.status}"


REVOKED: dict[str, bool] = {
    **dict.fromkeys(("HTTP 200", "HTTP 201", "HTTP 204", "exit 0"), True),
    **dict.fromkeys(("HTTP 409", "HTTP 410", "exit 3"), False),
}
"""Any other answer to `revoke` promises nothing."""


class Client:
    def __init__(
        self, file: SystemFile, services: Services, allowed: Collection[str], timeout: float
    ) -> None:
        self._file, self._services, self._allowed, self._timeout = file, services, allowed, timeout
        self._steps = file.system.steps.given()
        self._env = services.environment({})
        self._names = services.names(self._env)
        self._processes: set[Process] = set()
        used = set().union(*(step.names for step in self._steps.values()))
        self._prepared = sorted(name for name in used if name.startswith("prepare."))
        for name, step in self._steps.items():
            if step.http and not step.http.split()[1].startswith("{prepare."):
                self._url(name, dict.fromkeys(["id", *self._prepared], ""))

    def service_of(self, name: str) -> str:
        """The service that a step addresses, if any."""
        step = self._steps.get(name)
        return min(self._file.system.services.keys() & (step.names if step else ()), default="")

    def send(self, name: str, ids: Ids, timeout: float) -> Answer:
        step = self._steps[name]
        if step.command:
            return self._command(step.command, ids, timeout)
        return self._http(step, self._url(name, ids), ids, timeout)

    def prepare(self, trial_id: str, timeout: float) -> Ids:
        ids: dict[str, Json] = {"id": trial_id}
        if "prepare" not in self._steps:
            return ids
        answer = self.send("prepare", ids, timeout)
        if not answer.ok:
            raise self.refusal("prepare", answer, "", "it must succeed")
        for name in self._prepared:
            value = _json(answer.body)
            for key in name.split(".")[1:]:
                value = value.get(key) if isinstance(value, dict) else None
            if not isinstance(value, str | int) or value == "":
                remedy = "it must answer a JSON object with that member, a string or an integer"
                raise self.refusal("prepare", answer, f" without {{{name}}}", remedy)
            ids[name] = value
        return ids

    def count(self, ids: Ids) -> int:
        answer = self.send("effects", ids, self._timeout)
        match _json(answer.body) if answer.ok else None:
            case list() as items:
                return len(items)
            case int() as number if number >= 0 and not isinstance(number, bool):
                return number
        start = masked(answer.body[:500].decode(errors="replace"))[:60]
        what = f" with {start!r}" if answer.ok else ""
        raise self.refusal("effects", answer, what, "it must answer a number or a JSON array")

    def refusal(self, name: str, answer: Answer, what: str, remedy: str) -> AceError:
        problem = f"steps.{name} answered {answer}{what}{answer.aside and f' ({answer.aside})'}"
        return self._services.refusal(problem, remedy, [self.service_of(name)])

    def close(self) -> None:
        for process in list(self._processes):
            process.doom()
            process.wait()

    def _url(self, name: str, ids: Ids) -> str:
        text = (self._steps[name].http or "").split(maxsplit=1)[1]
        url = fill(text, lambda key: ids[key] if key in ids else self._names[key])
        where = f"{self._file.name}, steps.{name}"
        check_host(host_of(url, where), self._allowed, where)
        return url

    def _http(self, step: Step, url: str, ids: Ids, timeout: float) -> Answer:
        value_of, parts = {**self._names, **ids}.__getitem__, urlsplit(url)
        headers, body = {"connection": "close"}, None
        if step.body is not None:
            headers["content-type"] = "application/json"
            body = json.dumps(fill_json(step.body, value_of), default=str).encode()
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
        headers |= {key.lower(): fill(text, value_of) for key, text in step.headers.items()}
        path = (parts.path or "/") + (parts.query and f"?{parts.query}")
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        try:
            with closing(kind(parts.hostname or "", parts.port, timeout=timeout)) as connection:
                method = (step.http or "").split()[0]
                connection.request(method, quote(path, "/%?&=:@+,;$!*'()[]"), body, headers)
                with connection.getresponse() as response:
                    return Answer("HTTP", response.status, response.read(MOST_OUTPUT))
        except (OSError, http.client.HTTPException) as error:
            return Answer("none", aside=getattr(error, "strerror", "") or type(error).__name__)
        except ValueError:
            return Answer("none", aside="one of its headers is not valid")

    def _command(self, words: list[str], ids: Ids, timeout: float) -> Answer:
        command = [fill(word, {**self._names, **ids}.__getitem__) for word in words]
        self._processes.add(process := Process(command, self._file.folder, self._env))
        process.start()
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return Answer("none", aside=f"it was still running after {timeout:g} s")
        finally:
            process.doom()
            process.wait()
            self._processes.discard(process)
        return Answer("exit", status, process.out.data(1), process.last_output() if status else "")


def _json(body: bytes) -> Json:
    try:
        value: Json = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value
