"""The way in: start the rule that a plan names."""

import json
from typing import Any

from kbf.rules.base import Rule, RuleInput
from kbf.rules.parameters import FIXED, SEQUENTIAL
from kbf.rules.sequential import SequentialRule

RULE_PARAMETERS: dict[str, Any] = json.loads(
    json.dumps({"sequential": SEQUENTIAL._asdict(), "fixed": FIXED._asdict()})
)
"""Every threshold, as plain JSON values."""


def start_rule(given: RuleInput) -> Rule:
    if given.settings.name == "sequential":
        return SequentialRule(given)
    # Imported late because scipy is slow to load.
    from kbf.rules.fixed import FixedRule

    return FixedRule(given)
