"""What has to change in a request before an endpoint answers it without thinking."""

from typing import Annotated, Literal

from pydantic import Field

from kbf.endpoints.base import WireFormat
from kbf.records import Record

Strategy = Literal[
    "reasoning-effort-none",
    "reasoning-effort-minimal",
    "disable-thinking",
    "enable-thinking-false",
    "top-level-effort-none",
    "top-level-effort-minimal",
    "chat-template-kwargs",
    "reasoning-disabled",
    "thinking-between-tools",
    "prefill",
    "bare",
    "bare-expanded",
]

Adjustment = Literal["drop-temperature", "rename-max-tokens", "stream", "drop-stream-options"]

STRATEGY_FIELDS: dict[Strategy, dict[str, object]] = {
    "reasoning-effort-none": {"reasoning": {"effort": "none"}},
    "reasoning-effort-minimal": {"reasoning": {"effort": "minimal"}},
    "disable-thinking": {"thinking": {"type": "disabled"}},
    "enable-thinking-false": {"enable_thinking": False},
    "top-level-effort-none": {"reasoning_effort": "none"},
    "top-level-effort-minimal": {"reasoning_effort": "minimal"},
    "chat-template-kwargs": {"chat_template_kwargs": {"enable_thinking": False}},
    "reasoning-disabled": {"reasoning": {"enabled": False}},
    "thinking-between-tools": {"thinking": {"type": "between_tools"}},
}
PREFILL = "<think></think>"

# Endpoints refuse fields that they do not know, so switches are tried one at a time.
LADDERS: dict[WireFormat, tuple[Strategy, ...]] = {
    "openai": (
        "reasoning-effort-none",
        "reasoning-effort-minimal",
        "disable-thinking",
        "enable-thinking-false",
        "top-level-effort-none",
        "top-level-effort-minimal",
        "chat-template-kwargs",
        "reasoning-disabled",
        "prefill",
        "bare",
    ),
    "anthropic": (
        "reasoning-effort-none",
        "reasoning-effort-minimal",
        "disable-thinking",
        "enable-thinking-false",
        "thinking-between-tools",
        "chat-template-kwargs",
        "bare",
    ),
    "responses": (
        "reasoning-effort-none",
        "reasoning-effort-minimal",
        "disable-thinking",
        "enable-thinking-false",
        "chat-template-kwargs",
        "bare",
    ),
}
THINKING_TOKENS = 40_000
LOWER_THINKING_TOKENS = (32_000, 16_000, 8000, 4000)
"""Tried in turn when an endpoint refuses a cap as too large."""


class Switches(Record):
    strategy: Strategy = "bare"
    adjustments: Annotated[list[Adjustment], Field(max_length=4)] = Field(default_factory=list)
    """Refused parameters that were dropped or renamed, and forced streaming."""
    thinking_tokens: Annotated[int, Field(ge=1, le=THINKING_TOKENS)] | None = None
    """The raised output cap of an endpoint that thinks."""
