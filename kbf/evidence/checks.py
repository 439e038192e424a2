"""Named checks, each of which passes, fails or is skipped, and says why."""

from collections.abc import Callable
from typing import Literal

from kbf.errors import InvalidDataError
from kbf.records import Record


class Check(Record):
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str


def run_check(name: str, step: Callable[[], str]) -> Check:
    """A step returns what it established, or raises `InvalidDataError`."""
    try:
        return Check(name=name, status="pass", detail=step())
    except InvalidDataError as error:
        return failed(name, str(error))


def failed(name: str, detail: str) -> Check:
    return Check(name=name, status="fail", detail=detail)


def skipped(name: str, reason: str) -> Check:
    return Check(name=name, status="skipped", detail=reason)


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InvalidDataError(problem)
