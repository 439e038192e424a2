"""The health protocol: its control requests, and how a reply to one is judged."""

from functools import cache
from typing import Literal

from kbf.asking.prompts import Prompt
from kbf.canonical import content_id
from kbf.endpoints.completions import Completion
from kbf.evidence.envelope import ProtocolStamp
from kbf.randomness import HashStream

REQUEST_SECONDS = 10
RUN_SECONDS = {3: 35, 5: 57}
"""By the number of control requests."""
INSTRUCTION = "Reply with exactly: "
# Small models follow the instruction only when they have seen it followed.
_EXAMPLE = "OK 12 34 56"
# Small, so that even a slow model that thinks first is back within the deadline.
CONTROL_TOKENS = 64
_DECORATION = " \t\r\n.\"'`*"

Judgement = Literal["exact", "other-text", "thinking", "empty"]
"""`thinking` is a reply whose thinking used up the output cap: the model is at work."""


def control_prompt(seed: str, number: int) -> Prompt:
    """Fresh numbers defeat caches, and their fixed width keeps the prompt's tokens constant."""
    stream = HashStream(bytes.fromhex(seed), f"control {number}")
    numbers = " ".join(str(10 + stream.below(90)) for _ in range(3))
    messages = [
        {"role": "user", "content": INSTRUCTION + _EXAMPLE},
        {"role": "assistant", "content": _EXAMPLE},
        {"role": "user", "content": f"{INSTRUCTION}OK {numbers}"},
    ]
    return Prompt(messages, CONTROL_TOKENS)


def starved(completion: Completion, cap: int) -> bool:
    """Whether thinking left no room for the answer. Merely rambling up to the cap is not that."""
    return completion.reached_cap(cap) and (completion.thinking or not completion.text.strip())


def judge(prompt: Prompt, completion: Completion, cap: int) -> Judgement:
    text = completion.text.strip(_DECORATION)
    if INSTRUCTION + text == prompt.messages[-1]["content"]:
        return "exact"
    if starved(completion, cap):
        return "thinking"
    return "other-text" if text else "empty"


@cache
def health_protocol() -> ProtocolStamp:
    constants = {
        "example": control_prompt("00" * 32, 0).messages,
        "tokens": CONTROL_TOKENS,
        "decoration": _DECORATION,
        "seconds": [REQUEST_SECONDS, list(RUN_SECONDS.items())],
    }
    return ProtocolStamp(id="kbf-health/1", hash=content_id(constants))
