"""Named checks, each of which passes, fails or is skipped, and says why."""

from collections.abc import Callable
from typing import Literal

from kbf.errors import InvalidDataError, InvalidEvidenceError
from kbf.records import Record


class Check(Record):
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str

    def raise_if_failed(self) -> None:
        if self.status == "fail":
            raise InvalidEvidenceError(f"the evidence fails the {self.name} check: {self.detail}")


def run_check(name: str, step: Callable[[], str]) -> Check:
    """A step returns what it established, or raises `InvalidDataError`."""
    try:
        return passed(name, step())
    except InvalidDataError as error:
        return failed(name, str(error))


def passed(name: str, detail: str) -> Check:
    return Check(name=name, status="pass", detail=detail)


def failed(name: str, detail: str) -> Check:
    return Check(name=name, status="fail", detail=detail)


def skipped(name: str, reason: str) -> Check:
    return Check(name=name, status="skipped", detail=reason)


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InvalidDataError(problem)
