"""Procedures, and the requests and outcomes that pass in and out of them.

A procedure is a generator that does no I/O. It yields a round of requests and is sent their
outcomes, in the same order. Running feeds it live outcomes; verifying feeds it recorded ones.
"""

import base64
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from kbf.endpoints.completions import Completion
from kbf.endpoints.failures import Failure
from kbf.records import Count, Record

Purpose = Literal["discovery", "question"]
Base64 = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]*={0,2}$")]


@dataclass(frozen=True)
class Request:
    purpose: Purpose
    body: bytes
    deadline_seconds: float
    failed_tries: int = 0


class Exchange(Record):
    """One attempt, as evidence keeps it."""

    purpose: Purpose
    request_base64: Base64
    status: Annotated[int, Field(ge=100, le=999)] | None = None
    response_base64: Base64 | None = None
    failure: Failure | None = None
    cached: Literal[True] | None = None
    latency_ms: Count

    @model_validator(mode="after")
    def _reply_or_failure(self) -> Self:
        if (self.response_base64 is None) == (self.failure is None):
            raise ValueError("an exchange holds either a response or a failure")
        if self.failure is None and self.status != 200:
            raise ValueError("a response is kept only under status 200")
        return self


@dataclass(frozen=True)
class Outcome:
    exchange: Exchange
    completion: Completion | None
    detail: str = ""
    """What the endpoint said of a failure. It is never recorded, so no result may depend on it."""


Result = TypeVar("Result")
Procedure = Generator[Sequence[Request], Sequence[Outcome], Result]


def failed_outcome(
    request: Request,
    failure: Failure,
    status: int | None = None,
    latency_ms: int = 0,
    detail: str = "",
) -> Outcome:
    exchange = Exchange(
        purpose=request.purpose,
        request_base64=base64.b64encode(request.body).decode(),
        status=status,
        failure=failure,
        latency_ms=latency_ms,
    )
    return Outcome(exchange, None, detail)
