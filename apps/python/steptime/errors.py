"""What steptime raises, and warns of."""

from typing import Any


class Error(Exception):
    """The base of the others."""


class InputError(Error, ValueError):
    """A bad scenario, file or argument, or a job past a stated limit."""


class InternalError(Error, RuntimeError):
    """A fault in steptime."""


class HangError(Error):
    """The simulated job hangs. `result` says who waits for whom."""

    def __init__(self, result: dict[str, Any]) -> None:
        super().__init__(result)
        self.result = result
        self.culprits: list[int] = result["deadlock"]["culprits"]

    def __str__(self) -> str:
        return f"the job hangs: {self.result['deadlock']['explanation']}"


class ScenarioWarning(UserWarning):
    """What the command would print to standard error."""
