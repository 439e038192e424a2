"""Reading a reply's bytes, in any wire format, whole or streamed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jiter

from kbf.answers.thinking import split_thinking
from kbf.endpoints.base import WireFormat

_AT_CAP = ("length", "max_tokens", "max_output_tokens", "incomplete")
_BROKEN_OFF = ("content_filter", "refusal", "broken")
_THINKING_KEYS = ("reasoning", "reasoning_content", "reasoning_details", "thinking")
_THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning")
# No visible text takes more tokens than bytes, apart from a few that mark its end.
_MARKER_TOKENS = 40
_MAX_COUNT = 10**9


@dataclass
class ToolCall:
    name: str
    argument_pieces: list[str]
    """Joined, they are the arguments as JSON text."""


@dataclass
class Completion:
    text: str = ""
    """What the user would see, without any thinking."""
    thinking: bool = False
    finish: str | None = None
    """As the endpoint spells it; `broken` for a stream that never finished."""
    model: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)

    def cut_off(self, max_tokens: int) -> bool:
        return self.finish in _BROKEN_OFF or self.reached_cap(max_tokens)

    def reached_cap(self, max_tokens: int) -> bool:
        # Some servers call a reply complete even when it ran into the cap.
        return self.finish in _AT_CAP or (self.completion_tokens or 0) >= max_tokens


def read_completion(protocol: WireFormat, body: bytes) -> Completion | None:
    """None when the bytes are no completion, such as an error or a page under HTTP 200."""
    streamed = not body.lstrip().startswith(b"{")
    completion, pieces = Completion(finish="broken" if streamed else None), list[str]()
    recognised = False
    try:
        for event in _stream_events(body) if streamed else [jiter.from_json(body)]:
            if event == "[DONE]":
                completion.finish = None if completion.finish == "broken" else completion.finish
            elif event.get("error") or event.get("type") in ("error", "response.failed"):
                return None
            else:
                recognised |= _READERS[protocol](event, completion, pieces)
        text = "".join(pieces)
    except (ValueError, TypeError, AttributeError, LookupError):
        return None
    completion.text, inline = split_thinking(text)
    unseen = (completion.completion_tokens or 0) > len(text.encode()) + _MARKER_TOKENS
    completion.thinking |= inline or unseen
    return completion if recognised else None


def _stream_events(body: bytes) -> Iterator[Any]:
    for line in body.splitlines():
        if line.startswith(b"data:") and (data := line[5:].strip()):
            yield "[DONE]" if data == b"[DONE]" else jiter.from_json(data)


def _read_chat(event: Any, completion: Completion, pieces: list[str]) -> bool:
    _read_account(event, completion)
    if not event.get("choices"):
        return False
    choice = event["choices"][0]
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise ValueError("the provider failed part-way")
    message = choice.get("message") or choice.get("delta") or {}
    completion.thinking |= any(_has_content(message.get(key)) for key in _THINKING_KEYS)
    _read_parts(message.get("content"), completion, pieces)
    for call in message.get("tool_calls") or ():
        _read_call(call["function"].get("name"), call["function"].get("arguments"), completion)
    completion.finish = _word(choice.get("finish_reason")) or completion.finish
    return "message" in choice or "delta" in choice


def _read_message(event: Any, completion: Completion, pieces: list[str]) -> bool:
    message, delta = event.get("message") or event, event.get("delta") or {}
    _read_account(message, completion)
    block = event.get("content_block") or delta
    _read_parts([block] if block else message.get("content"), completion, pieces)
    reason = message.get("stop_reason") or delta.get("stop_reason")
    completion.finish = _word(reason) or completion.finish
    return isinstance(message.get("content"), list) or "content_block" in event


def _read_response(event: Any, completion: Completion, pieces: list[str]) -> bool:
    if event.get("type") == "response.output_text.delta":
        pieces.append(event["delta"])
        return True
    response = event.get("response") or event
    if not isinstance(response.get("output"), list) or response.get("status") == "in_progress":
        return False
    _read_account(response, completion)
    whole: list[str] = []
    for item in response["output"]:
        if item.get("type") == "reasoning":
            completion.thinking |= bool(item.get("summary") or item.get("content"))
        elif item.get("type") == "function_call":
            _read_call(item.get("name"), item.get("arguments"), completion)
        else:
            _read_parts(item.get("content"), completion, whole)
    # The last event of a stream repeats the text, though some relays leave it out there.
    pieces[:] = whole or pieces
    completion.finish = _word(response.get("status"))
    return completion.finish != "failed"


def _read_parts(content: Any, completion: Completion, pieces: list[str]) -> None:
    if isinstance(content, str):
        pieces.append(content)
        return
    for part in content or ():
        if part.get("type") in _THINKING_PARTS:
            completion.thinking = True
        elif part.get("type") in ("tool_use", "input_json_delta"):
            _read_call(part.get("name"), part.get("input") or part.get("partial_json"), completion)
        elif part.get("text"):
            pieces.append(part["text"])


def _read_call(name: Any, arguments: Any, completion: Completion) -> None:
    """In a stream, a piece with no name goes on with the call before it."""
    if name:
        completion.tool_calls.append(ToolCall(str(name), []))
    if arguments and completion.tool_calls:
        piece = arguments if isinstance(arguments, str) else json.dumps(arguments)
        completion.tool_calls[-1].argument_pieces.append(piece)


def _read_account(event: Any, completion: Completion) -> None:
    completion.model = _word(event.get("model")) or completion.model
    usage = event.get("usage")
    if not isinstance(usage, dict):
        return
    prompt = _count(usage.get("prompt_tokens", usage.get("input_tokens")))
    output = _count(usage.get("completion_tokens", usage.get("output_tokens")))
    if prompt is not None:
        # Anthropic counts cached input apart, and that is where an injected prompt usually sits.
        cached = ("cache_read_input_tokens", "cache_creation_input_tokens")
        apart = 0 if "prompt_tokens" in usage else sum(_count(usage.get(k)) or 0 for k in cached)
        completion.prompt_tokens = max(prompt + apart, completion.prompt_tokens or 0)
    if output is not None:
        # Gemini bills thinking only in the total.
        total = _count(usage.get("total_tokens")) or 0
        surplus = total - (completion.prompt_tokens or total) - output
        completion.completion_tokens = output + max(surplus, 0)
        completion.thinking |= surplus > _MARKER_TOKENS
    details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or usage
    completion.thinking |= any(
        _count(details.get(k)) for k in ("reasoning_tokens", "thinking_tokens")
    )
    cost = usage.get("cost")
    if type(cost) in (int, float) and 0 <= usage["cost"] < _MAX_COUNT:
        completion.cost = float(usage["cost"])


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < _MAX_COUNT else None


def _word(value: Any) -> str | None:
    return value if isinstance(value, str) and value.isprintable() else None


def _has_content(value: Any) -> bool:
    return bool(value.strip() if isinstance(value, str) else value)


_READERS: dict[WireFormat, Callable[[Any, Completion, list[str]], bool]] = {
    "openai": _read_chat,
    "anthropic": _read_message,
    "responses": _read_response,
}
