"""How an endpoint's replies came about differently from the reference's self-test."""

from typing import Literal

from kbf.asking.reading import BatchReply
from kbf.asking.spending import most_prompt_tokens
from kbf.reference.header import RequestSettings

Condition = Literal[
    "thinking-on", "thinking-off", "temperature-refused", "cached-replies", "surplus-prompt-tokens"
]

CONDITION_EXPLANATIONS: dict[Condition, str] = {
    "thinking-on": "thinking stayed on",
    "thinking-off": "the endpoint did not think",
    "temperature-refused": "the endpoint refused temperature 0",
    "cached-replies": "some replies seem to come from a cache (a cache header, or zero usage)",
    "surplus-prompt-tokens": "more prompt tokens were billed than sent, as with an injected prompt",
}


def changed_conditions(read: BatchReply, reference: RequestSettings) -> list[Condition]:
    reply, completion = read.reply, read.reply.completion
    if completion is None:
        return []
    free = completion.prompt_tokens == 0 and completion.completion_tokens == 0
    unset = "drop-temperature" in reply.switches.adjustments
    # Some endpoints leave no trace of their thinking, except that they need the raised cap.
    thinking = read.thinking or bool(reply.switches.thinking_tokens)
    found: dict[Condition, bool] = {
        "thinking-on": thinking and not reference.thinking,
        "thinking-off": reference.thinking and not thinking,
        "temperature-refused": unset and reference.temperature_set,
        "cached-replies": bool(reply.outcome.exchange.cached) or free,
        "surplus-prompt-tokens": (completion.prompt_tokens or 0) > most_prompt_tokens(reply.prompt),
    }
    return [condition for condition, holds in found.items() if holds]
