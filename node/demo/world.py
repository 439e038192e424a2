"""The demo's simulated models and endpoints, and the questions that tell them apart."""

from itertools import product

from kbf.simulator.models import SimulatedModel
from kbf.simulator.provider import SimulatedProvider

MODEL, SUBSTITUTE = "simulated/large", "simulated/small"
OFFICIAL, HONEST, SUBSTITUTING = "simulated-maker", "simulated-honest", "simulated-substituting"
SWITCHING = "simulated-switching"
FIRST_RELAYS = (HONEST, SUBSTITUTING)
# Each one's chance of missing a fact, and the seconds that it takes to reply.
LATER_RELAYS = {
    "simulated-distant": (0.01, 0.32),
    "simulated-nearby": (0.01, 0.04),
    SWITCHING: (0.0, 0.11),
}


def model(name: str, slip: float = 0) -> SimulatedModel:
    """Unless it slips, it never wavers, so no verdict on it is a matter of luck."""
    return SimulatedModel(name, flaky=0, unknown=0, slip=slip)


def providers() -> dict[str, SimulatedProvider]:
    """By label."""
    return {
        OFFICIAL: SimulatedProvider({MODEL: model(MODEL), SUBSTITUTE: model(SUBSTITUTE)}),
        HONEST: SimulatedProvider({MODEL: model(MODEL)}),
        SUBSTITUTING: SimulatedProvider({MODEL: model(SUBSTITUTE)}),
        **{
            label: SimulatedProvider({MODEL: model(MODEL, slip)})
            for label, (slip, _) in LATER_RELAYS.items()
        },
    }


def candidates() -> str:
    """Made-up questions, to which each simulated model has its own made-up answers."""
    wordings = {
        "mountains": "The height of Mount {} in metres is ___",
        "rivers": "The length of the River {} in kilometres is ___",
        "towns": "The number of houses in {} is ___",
        "bridges": "The span of {} Bridge in metres is ___",
    }
    parts = product(("Al", "Bre", "Cor", "Dun", "Esk"), ("a", "en"), ("by", "fell", "mere", "wick"))
    places = ["".join(each) for each in parts]
    rows = [
        f"{domain},{words.format(name)}" for domain, words in wordings.items() for name in places
    ]
    return "\n".join(["domain,question", *rows])
