"""The user's class: finding it, checking it, and what its trials have shown of it."""

import asyncio
import dis
import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from ace.adapters.calls.explore.secrets import masked
from ace.adapters.calls.targets.python.gate import PATIENCE
from ace.adapters.calls.targets.python.places import OwnFiles, Spot, relative, storable
from ace.schemas.calls.sweep import Subject, Unseen
from ace.schemas.errors import AceError

METHODS = ("run", "revoke", "effects")
_SHAPE = "give it run(self), revoke(self) and effects(self)"
# A class that is named for one of these needs no `effect` to be spoken of in its own terms.
_EFFECTS = re.compile(
    r"refund|payment|payout|transfer|charge|purchase|order|booking|email|message|upload"
    r"|deployment|deletion"
)


class Failed(Exception):
    """A method of the class did, which accuses nobody."""

    def __init__(self, method: str, text: str) -> None:
        self.error = Unseen(code="application_failed", values={"method": method, "text": text})


class Application:
    def __init__(self, cls: object, *, lines: bool, timeout_ms: int) -> None:
        if not isinstance(cls, type):
            remedy = "name a class with run, revoke and effects, and not an instance of it"
            raise AceError(f"a sweep needs a class, and got a {type(cls).__name__}", remedy)
        module = sys.modules.get(cls.__module__)
        code = getattr(inspect.unwrap(getattr(cls, "run", cls)), "__code__", None)
        file = getattr(module, "__file__", None) or (code.co_filename if code else "<unknown>")
        self.cls = cls
        self.name = f"{relative(file)}:{cls.__qualname__.rpartition('<locals>.')[2]}"
        self.once = bool(getattr(cls, "once", False))
        self.revokes = getattr(cls, "revoke", None) is not None
        self.expected_effects: int = getattr(cls, "expected_effects", 1)
        self.one_process = bool(getattr(cls, "one_process", False))
        self._check()
        self.lines = lines
        self.timeout_ms = timeout_ms
        self.own = OwnFiles(file)
        self.start = Spot.head(code) if code else Spot(file, f"{cls.__name__}.run", 1)

        self.labels: dict[Spot, str] = {}
        self.running_loop = asyncio._get_running_loop()
        self.caller = asyncio.current_task() if self.running_loop else None
        """The task of an async test."""

        # What its runs have shown.
        self.is_async = inspect.iscoroutinefunction(cls.run)  # type: ignore[attr-defined]
        self.made_in_loop = False
        """`__init__` works only while the event loop runs."""
        self.bound: set[str] = set()
        """The methods that work only on the application's own thread."""
        self.splits_steps = lines
        """A revocation could come from another process or thread, and so within a step."""
        self.reachable = True
        """Another process could learn of a run."""
        self.in_memory = False
        """No method goes through a database, a file or a socket."""
        self.counts_rows = False
        """An accepted `revoke` returns a number above 0, so 0 says that it changed nothing."""
        self.seconds: dict[str, float] = {}
        """How long each method takes when nothing is in its way."""
        self.patience = PATIENCE
        """How much longer a method may take, before it counts as blocked."""
        self.serving: set[Spot] = set()
        self.endless: set[str] = set()
        """The names of work that did not end, and is not waited for again."""

    @property
    def revoke_calls(self) -> bool:
        """Whether `revoke` may do more than set a value."""
        revoke = self.cls.revoke  # type: ignore[attr-defined]
        if inspect.iscoroutinefunction(revoke) or not inspect.isfunction(revoke):
            return True
        return any("CALL" in it.opname for it in dis.get_instructions(revoke))

    def raised(self, method: str, error: BaseException | None) -> Failed:
        assert error
        return Failed(method, f"raised {described(error, self.own)}")

    def _check(self) -> None:
        needed = METHODS if self.revokes or not self.once else ("run", "effects")
        if missing := [name for name in needed if not callable(getattr(self.cls, name, None))]:
            raise AceError(f"{self.name} has no method {' or '.join(missing)}", _SHAPE)
        if type(self.expected_effects) is not int or self.expected_effects < 1:
            problem = f"{self.name}: expected_effects is not a whole number above 0"
            raise AceError(problem, "set it to how many effects one approval is good for")
        for name in ("__init__", *METHODS):
            if not inspect.isfunction(method := inspect.getattr_static(self.cls, name, None)):
                continue
            try:
                inspect.signature(method, follow_wrapped=False).bind(None)
            except TypeError as error:
                problem = f"{self.name}: ace calls {name}(self) with no argument, but: {error}"
                raise AceError(problem, "give each further parameter a default") from None
            if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
                problem = f"{self.name}: {name} yields, so calling it does nothing"
                raise AceError(problem, "loop over the generator in a plain method")

    @property
    def subject(self) -> Subject:
        effect = getattr(self.cls, "effect", None)
        if not (isinstance(effect, str) and effect.strip()):
            words = map(str.lower, re.findall(r"[A-Z][a-z]+", self.cls.__name__))
            effect = next(filter(_EFFECTS.fullmatch, words), "side effect")
        if not re.match(r"(an?|the) ", effect):
            effect = f"{'an' if re.match('[aeio]', effect) else 'a'} {effect}"
        importable = "<" not in self.cls.__qualname__ and ".py:" in self.name.lower()
        details = {"importable": importable, "lines": self.lines}
        return Subject(name=self.name, effect=effect, timeout_ms=self.timeout_ms, details=details)


def described(error: BaseException, own: OwnFiles) -> str:
    """An exception in one line, with the user's line that it came from."""
    frames = [it for it in traceback.extract_tb(error.__traceback__) if own[it.filename]]
    where = f" at {relative(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    message = " ".join(masked(storable(str(error))).split())[:300]
    return f"{type(error).__name__}{where}{': ' if message else ''}{message}"


def load(target: str) -> object:
    """What `FILE.py:CLASS` names. The file is imported as `python -m` or pytest would import it."""
    file, _, name = target.rpartition(":")
    if not file or not name:
        raise AceError(f"{target}: names no class", "write FILE.py:CLASS, as in app.py:Refund")
    path = Path(file).resolve()
    if not path.is_file() or path.suffix.lower() != ".py":
        raise AceError(f"{file}: no such Python file", "write FILE.py:CLASS, as in app.py:Refund")
    try:
        module = _import(path)
    except (Exception, SystemExit) as error:
        problem = f"{file}: importing it raised {described(error, OwnFiles(str(path)))}"
        lacks = isinstance(error, ModuleNotFoundError)
        remedy = "run ace from your project's root folder, and in its environment"
        raise AceError(problem, remedy if lacks else "correct it there") from None
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not isinstance(found, type):
        fit = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type) and hasattr(value, "run") and hasattr(value, "effects")
        ]
        remedy = f"it has {', '.join(fit)}" if fit else f"write one, and {_SHAPE}"
        raise AceError(f"{file} has no class {name}", remedy)
    return found


class _FromSource(SourceFileLoader):
    """Python's bytecode cache misses an edit that keeps the size and comes within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import(path: Path) -> ModuleType:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path[:0] = [str(root), str(Path.cwd())]
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root != path.parent:
        return importlib.import_module(name)
    name = f"_swept_{name}" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, path, loader=_FromSource(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
