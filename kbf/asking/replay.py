"""Running a procedure against the exchanges that evidence recorded."""

import base64
import binascii
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from kbf.asking.exchange import Exchange, Outcome, Procedure, Request, Result, failed_outcome
from kbf.endpoints.base import WireFormat
from kbf.endpoints.completions import read_completion


@dataclass(frozen=True)
class Replay(Generic[Result]):
    result: Result
    requests: int
    """How many requests the procedure made, which should be how many were recorded."""
    wrong_requests: Sequence[int]
    """The exchanges whose request is not the one that the procedure makes there."""
    unreadable_replies: Sequence[int]
    """The exchanges whose response is no completion."""


def replay(
    procedure: Procedure[Result], exchanges: Sequence[Exchange], protocol: WireFormat
) -> Replay[Result]:
    """Carry on past every fault, so that each check can say what it found."""
    position = -1
    wrong: list[int] = []
    unreadable: list[int] = []

    def recorded(request: Request) -> Outcome:
        nonlocal position
        position += 1
        if position >= len(exchanges):
            return failed_outcome(request, "interrupted")
        exchange = exchanges[position]
        expected = (request.purpose, base64.b64encode(request.body).decode())
        if (exchange.purpose, exchange.request_base64) != expected:
            wrong.append(position)
        if exchange.response_base64 is None:
            return Outcome(exchange, None)
        try:
            completion = read_completion(protocol, base64.b64decode(exchange.response_base64))
        except binascii.Error:
            completion = None
        if completion is None:
            unreadable.append(position)
            return failed_outcome(request, "refused")
        return Outcome(exchange, completion)

    try:
        requests = next(procedure)
        while True:
            requests = procedure.send([recorded(request) for request in requests])
    except StopIteration as finished:
        return Replay(finished.value, position + 1, wrong, unreadable)
