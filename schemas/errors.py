"""The one error type that ace raises on purpose, and the one kind of it that exits differently."""


class AceError(Exception):
    """A refusal. `problem` names the file and the place; `remedy` says what to do about it."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}" if self.remedy else self.problem


class Tampered(AceError):
    """Evidence is not what was recorded or signed. Commands that check for this exit 1."""
