"""Why a reply is no completion. Only the category enters evidence: error bodies echo keys."""

import re
from contextlib import suppress
from typing import Any, Literal

import jiter

from kbf.endpoints.base import MAX_REPLY_BYTES, RawReply, TransportFault

Failure = (
    Literal[
        "rate-limited",
        "server-error",
        "malformed",
        "refused",
        "refused-temperature",
        "refused-max-tokens",
        "refused-token-cap",
        "needs-stream",
        "unauthorised",
        "client-restricted",
        "no-credit",
        "unknown-model",
        "wrong-path",
        "long-pause",
        "interrupted",
    ]
    | TransportFault
)

MAX_PAUSE_SECONDS = 120

PASSING: frozenset[Failure] = frozenset(
    {"rate-limited", "server-error", "malformed", "unreachable", "timeout"}
)
"""Worth another try."""

FINAL: frozenset[Failure] = frozenset(
    {
        "unauthorised",
        "client-restricted",
        "no-credit",
        "unknown-model",
        "wrong-path",
        "redirect",
        "long-pause",
        "interrupted",
    }
)
"""No later request would fare better."""

EXPLANATIONS: dict[Failure, str] = {
    "rate-limited": "the endpoint kept limiting the rate of requests",
    "server-error": "the endpoint failed with a server error",
    "malformed": "the reply is no completion in this protocol; check the base URL and --protocol",
    "refused": "the endpoint refused the request",
    "refused-temperature": "the endpoint refused the temperature",
    "refused-max-tokens": "the endpoint refused the name of the output cap",
    "refused-token-cap": "the endpoint refused the size of the output cap",
    "needs-stream": "the endpoint insists on streaming",
    "unauthorised": "the endpoint did not accept the API key",
    "client-restricted": "this relay admits only certain clients, and kbf does not pose as one",
    "no-credit": "the account's credit or quota is spent",
    "unknown-model": "the endpoint does not know this model id",
    "wrong-path": "there is no such API at this base URL; check its path and --protocol",
    "long-pause": f"the endpoint asked for a pause of more than {MAX_PAUSE_SECONDS} s",
    "interrupted": "the run was interrupted",
    "unreachable": "the endpoint could not be reached",
    "timeout": "the endpoint timed out before its reply was complete",
    "oversized": f"the reply was larger than {MAX_REPLY_BYTES >> 20} MiB",
    "redirect": "the endpoint answered with a redirect, which is not followed with your key",
    "credential": "the reply held one of your credentials, so it was discarded",
}

_SPENT = re.compile(
    r"insufficient[_ ](\w+[_ ])?(quota|balance|credit|funds)|credit[_ ]balance|spend[_ ]limit"
    r"|budget (has been )?exceeded|余额不足|额度不足|额度已用尽"
)
_CLIENT = re.compile(
    r"claude[ _-]?code|codex|(official|authori[sz]ed|supported|allowed|approved) clients?"
    r"|client (is )?not (allowed|supported|authori[sz]ed)|coding agents?|客户端"
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such|unsupported)[_ ]model|not a valid model"
    r"|model.{0,120}(not found|not exist)|not_found_error.{0,40}model|无可用渠道|模型不存在"
)
_REFUSALS: tuple[tuple[re.Pattern[str], Failure], ...] = (
    (re.compile(r"temperature"), "refused-temperature"),
    (
        re.compile(r"(use|用) .?max_completion_tokens|max_tokens.{0,20}not supp"),
        "refused-max-tokens",
    ),
    (re.compile(r"max\w*tokens|context (length|window|size)"), "refused-token-cap"),
    (re.compile(r"enable_thinking"), "refused"),
    (re.compile(r"\bstream|流式"), "needs-stream"),
)
_INSPECTED_BYTES = 4000


def classify(reply: RawReply) -> Failure:
    text = reply.body.strip()[:_INSPECTED_BYTES].decode(errors="replace").lower()
    status = _stated_status(reply)
    if 300 <= status < 400:
        return "redirect"
    if (status == 402 and reply.retry_after is None) or _SPENT.search(text):
        return "no-credit"
    if status in (402, 429):
        return "rate-limited"
    if status in (400, 401, 403) and _CLIENT.search(text) and "model" not in text:
        return "client-restricted"
    if status != 401 and _UNKNOWN_MODEL.search(text):
        return "unknown-model"
    if status in (401, 403) or re.search(r"api[ _]key not valid|invalid[ _]api[ _]key", text):
        return "unauthorised"
    if status >= 500 or status in (408, 409):
        return "server-error"
    if status in (404, 405) or text.startswith("<"):
        # OpenRouter's way of refusing a parameter that the pinned provider lacks.
        return "refused" if "no endpoints found" in text else "wrong-path"
    fallback: Failure = "refused" if status >= 400 else "malformed"
    return next((failure for pattern, failure in _REFUSALS if pattern.search(text)), fallback)


def is_wrong_path(reply: RawReply) -> bool:
    page = reply.status == 200 and reply.body.lstrip().startswith(b"<")
    return (page or reply.status in (404, 405)) and classify(reply) == "wrong-path"


def error_message(reply: RawReply) -> str:
    """The endpoint's own words, for the user's eyes alone."""
    error = _error_object(reply)
    message = error.get("message") or error.get("msg") or error.get("detail") or error.get("error")
    return f"HTTP {reply.status}" + (f": {str(message)[:300]}" if message else "")


def _stated_status(reply: RawReply) -> int:
    """Routers report late failures under HTTP 200, with the real status in the body."""
    code = _error_object(reply).get("code") if reply.status == 200 else None
    return code if type(code) is int and 400 <= code < 600 else reply.status


def _error_object(reply: RawReply) -> dict[str, Any]:
    with suppress(ValueError, LookupError, AttributeError):
        document = jiter.from_json(reply.body)
        document = document[0] if isinstance(document, list) else document
        inner = document.get("error") or document.get("base_resp")
        return inner if isinstance(inner, dict) else dict(document)
    return {}
