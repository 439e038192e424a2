"""Read what one line, without its label, says in answer to one question."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from kbf.answers import echoes
from kbf.answers.quantities import in_other_unit, quantity_at
from kbf.answers.tokens import Token, fold, tokenize, value_of
from kbf.answers.vocabulary import DOUBTS, SCALES, UNITS


class Said(NamedTuple):
    kind: Literal["named", "bare", "open", "doubtful", "misplaced"]
    """An answer that names its question, or does not; no answer yet; an unclear one; another's."""
    value: float | None = None
    prose: int = 0


class Batch:
    """The questions of one request. They are analysed only if some line needs it."""

    def __init__(self, questions: Sequence[str]) -> None:
        self.questions = questions

    @cached_property
    def analysed(self) -> list[echoes.Question]:
        return [echoes.analyse(question) for question in self.questions]

    @cached_property
    def folded(self) -> list[tuple[str, str]]:
        parts = (question.partition(echoes.BLANK) for question in self.questions)
        return [(fold(before), fold(after)) for before, _, after in parts]


def read_clean(text: str, question: str) -> Said | None:
    """Read a lone number, or an exact copy of the question with a number in its blank."""
    before, _, after = question.partition(echoes.BLANK)
    value = _between(text, before, after)
    if value is not None:
        return Said("named", value)
    value = value_of(text.removesuffix("."))
    return None if value is None else Said("bare", value)


def read_line(folded: str, index: int, batch: Batch) -> Said:
    copied = [_between(folded, *question) for question in batch.folded]
    if copied[index] is not None:
        return Said("named", copied[index])
    question, tokens = batch.analysed[index], tokenize(folded)
    if any(copied) and any(token.is_word and token.text not in UNITS for token in tokens):
        return Said("misplaced")
    echoed = echoes.echoed_numbers(tokens, question)
    numbers = [
        place
        for place, token in enumerate(tokens)
        if token.digits is not None and place not in echoed
    ]
    keys = _telling_keys(tokens, numbers, question, batch)
    new = [token for token in tokens if token.text not in question.texts]
    prose = sum(
        len(token.text)
        for token in new
        if token.is_word and token.text not in UNITS and token.text not in SCALES
    )
    own = echoes.likeness(keys, question)
    others = (other for other in batch.analysed if other is not question)
    rival = max((echoes.likeness(keys, other) for other in others), default=(0, False))
    if rival > own:
        return Said("misplaced", prose=0) if rival[1] else Said("doubtful", prose=prose)
    if any(token.text in DOUBTS for token in new) or echoes.changes_subject(tokens, keys, question):
        return Said("doubtful", prose=prose)
    if not numbers:
        return Said("open", prose=prose)
    value = _only_value(tokens, numbers, keys, question)
    kind: Literal["named", "bare"] = "named" if own > rival else "bare"
    return Said("doubtful" if value is None else kind, value, prose)


def _between(text: str, before: str, after: str) -> float | None:
    text, after = text.removesuffix("."), after.removesuffix(".")
    if not (text.startswith(before) and text.endswith(after)):
        return None
    filling = text[len(before) : len(text) - len(after)]
    # A longer number of the question's own must not be cut in two.
    if _touch(before, filling) or _touch(filling, after):
        return None
    return value_of(filling.strip(" "))


def _touch(left: str, right: str) -> bool:
    return "0" <= left[-1:] <= "9" and "," <= right[:1] <= "9"


def _telling_keys(
    tokens: Sequence[Token], numbers: Sequence[int], question: echoes.Question, batch: Batch
) -> list[str]:
    """The line's keys without its answers, and without a closing remark that echoes nothing."""
    keys = echoes.keys_of(tokens)
    for place in numbers:
        keys[place : place + 1] = [""]
        if place + 1 < len(tokens) and tokens[place + 1].text in UNITS:
            keys[place + 1] = ""
    if not numbers:
        return keys
    head, tail = keys[: numbers[0]], keys[numbers[0] :]
    echo_goes_on = any(head) and any(question.keys[question.blank :])
    if echo_goes_on or any(not other.subject.isdisjoint(tail) for other in batch.analysed):
        return keys
    return head + [""] * len(tail)


def _only_value(
    tokens: Sequence[Token], numbers: Sequence[int], keys: Sequence[str], question: echoes.Question
) -> float | None:
    values = set()
    for place in numbers:
        before = tokens[place - 1].text if place else ""
        if before == "±" or in_other_unit(tokens, place, question):
            continue
        # A loose dash may be a minus, unless it follows a name.
        loose_dash = before in ("-", "—") and not (
            place > 1 and keys[place - 2] and not tokens[place].joined
        )
        if loose_dash or echoes.replaces_a_number(tokens, place, question):
            return None
        values.add(quantity_at(tokens, place, question))
    return values.pop() if len(values) == 1 else None
