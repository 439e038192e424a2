"""The exact bytes of a request."""

from kbf.asking.prompts import Prompt
from kbf.asking.switches import PREFILL, STRATEGY_FIELDS, Switches
from kbf.canonical import canonical_bytes
from kbf.endpoints.target import Target


def token_cap(prompt: Prompt, switches: Switches) -> int:
    return switches.thinking_tokens or prompt.max_tokens


def request_body(target: Target, prompt: Prompt, switches: Switches) -> bytes:
    messages = list(prompt.messages)
    if switches.strategy == "prefill":
        messages.append({"role": "assistant", "content": PREFILL})
    body: dict[str, object] = {"model": target.model, **STRATEGY_FIELDS.get(switches.strategy, {})}
    cap = token_cap(prompt, switches)
    if target.protocol == "responses":
        body |= {"input": [{"type": "message", **m} for m in messages], "max_output_tokens": cap}
    else:
        renamed = "rename-max-tokens" in switches.adjustments
        body |= {"messages": messages, "max_completion_tokens" if renamed else "max_tokens": cap}
    if "drop-temperature" not in switches.adjustments:
        body["temperature"] = prompt.temperature
    if "stream" in switches.adjustments:
        body["stream"] = True
        if target.protocol == "openai" and "drop-stream-options" not in switches.adjustments:
            body["stream_options"] = {"include_usage": True}
    if target.provider:
        pin = {"only": [target.provider], "allow_fallbacks": False, "require_parameters": True}
        body["provider"] = pin
    return canonical_bytes(body | (prompt.extras or {}))
