"""The behaviour protocol's name, and a hash of its probes, sampling and scoring."""

from dataclasses import asdict
from functools import cache
from typing import get_args

from kbf.asking import spending, switches
from kbf.asking.discovery import ANSWERS_NEEDED, discovery_prompt
from kbf.canonical import content_id
from kbf.companions import evaluators, sampling
from kbf.companions.comparison import NEEDS
from kbf.companions.probes import PROBES, WEIGHTS, probe_prompt
from kbf.endpoints.base import WireFormat
from kbf.endpoints.completions import Completion, ToolCall
from kbf.evidence.envelope import ProtocolStamp

_ODD_REPLY = 'Sure! **1,250.5** or -3 — see:\n- a dog\n```json\n{"b": 1.0, "a": [null]}\n```'


@cache
def behaviour_protocol() -> ProtocolStamp:
    # Scoring is code, so the hash covers what it makes of a good reply and an odd one.
    cases = []
    for probe in PROBES:
        good, odd = (
            evaluators.observe(probe, Completion(text, tool_calls=[ToolCall("set_timer", [text])]))
            for text in (probe.example, _ODD_REPLY)
        )
        cases.append([asdict(good), asdict(odd), str(evaluators.agreement(good, odd))])
    discovery = discovery_prompt(sampling.DISCOVERY_STYLE)
    prompts = [probe_prompt(probe, each) for probe in PROBES for each in get_args(WireFormat)]
    constants = {
        "probes": [asdict(probe) for probe in PROBES],
        "prompts": [[p.messages, p.max_tokens, p.temperature, p.extras] for p in prompts],
        "rounds": [sampling.BASELINE_ROUNDS, sampling.CANDIDATE_ROUNDS],
        "toolPreambleTokens": spending.TOOL_PREAMBLE_TOKENS,
        "discovery": [discovery.messages, discovery.max_tokens, ANSWERS_NEEDED],
        "switches": [switches.STRATEGY_FIELDS, switches.LADDERS, switches.THINKING_TOKENS],
        "bounds": [evaluators.MAX_CHARACTERS, evaluators.MAX_CALLS],
        "style": evaluators.STYLE_COUNTS,
        "weights": WEIGHTS,
        "confidence": NEEDS,
        "scoringCases": cases,
    }
    return ProtocolStamp(id="kbf-behaviour/1", hash=content_id(constants))
