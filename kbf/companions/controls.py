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
INSTRUCTION = "Repeat these numbers exactly, and write nothing else: "
# Small, so that even a slow model that thinks first is back within the deadline.
CONTROL_TOKENS = 64
_DECORATION = " \t\r\n.\"'`*"

Judgement = Literal["exact", "other-text", "thinking", "empty"]
"""`thinking` is a reply whose thinking used up the output cap: the model is at work."""


def control_prompt(seed: str, number: int) -> Prompt:
    """Fresh numbers defeat caches, and their fixed width keeps the prompt's tokens constant."""
    stream = HashStream(bytes.fromhex(seed), f"control {number}")
    numbers = " ".join(str(10 + stream.below(90)) for _ in range(3))
    return Prompt([{"role": "user", "content": INSTRUCTION + numbers}], CONTROL_TOKENS)


def judge(prompt: Prompt, completion: Completion, cap: int) -> Judgement:
    text = completion.text.strip(_DECORATION)
    if INSTRUCTION + text == prompt.messages[0]["content"]:
        return "exact"
    if completion.cut_off(cap) and (completion.thinking or not text):
        return "empty" if completion.finish in ("broken", "content_filter") else "thinking"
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
