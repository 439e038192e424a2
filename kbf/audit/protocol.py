"""The audit protocol's name, and a hash of the constants that decide requests and verdicts."""

from functools import cache

from kbf.answers.cases import PARSING_CASES
from kbf.asking import discovery, prompts, reading, switches
from kbf.canonical import content_id
from kbf.evidence.envelope import ProtocolStamp
from kbf.rules.choose import RULE_PARAMETERS


@cache
def audit_protocol() -> ProtocolStamp:
    constants = {
        "instructions": prompts.INSTRUCTIONS,
        "labels": prompts.LABELS,
        "copyExample": prompts.COPY_EXAMPLE,
        "tokenCap": [
            prompts.TOKENS_PER_REPLY,
            prompts.TOKENS_PER_ANSWER,
            prompts.QUESTION_BYTES_PER_TOKEN,
        ],
        "strategies": switches.STRATEGY_FIELDS,
        "ladders": switches.LADDERS,
        "prefill": switches.PREFILL,
        "thinkingTokens": [switches.THINKING_TOKENS, *switches.LOWER_THINKING_TOKENS],
        "discovery": [
            discovery.DISCOVERY_QUESTIONS,
            discovery.DISCOVERY_TOKENS,
            discovery.ANSWERS_NEEDED,
            reading.MAX_PROSE_CHARACTERS,
        ],
        "rules": RULE_PARAMETERS,
        "parsingCases": PARSING_CASES,
    }
    return ProtocolStamp(id="kbf-audit/1", hash=content_id(constants))
