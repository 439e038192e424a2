"""Fair bets on how many probes of one request go wrong.

Only + - * / and sqrt are used, in a fixed order, so every machine gets the same doubles.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import sqrt

from kbf.rules.parameters import SEQUENTIAL

Table = Sequence[float]
"""A chance or a payoff for each count from 0 to the size of the request."""


def wilson_upper(errors: int, trials: int, deviations: float) -> float:
    square = deviations * deviations
    spread = deviations * sqrt(errors * (trials - errors) / trials + square / 4)
    return (errors + square / 2 + spread) / (trials + square)


@lru_cache(maxsize=1024)
def beta_binomial(size: int, rate: float, correlation: float) -> Table:
    rate = min(rate, SEQUENTIAL.highest_rate)
    step = correlation / (1 - correlation)
    chance = 1.0
    for count in range(size):
        chance *= (1 - rate + count * step) / (1 + count * step)
    chances = [chance]
    for count in range(size):
        rest = size - count - 1
        chance *= (rest + 1) * (rate + count * step) / ((count + 1) * (1 - rate + rest * step))
        chances.append(chance)
    return chances


def derailing(chances: Table, share: float) -> Table:
    """The same replies, but for a share that are wrong throughout."""
    mixed = [(1 - share) * chance for chance in chances]
    mixed[-1] += share
    return mixed


def shifted(size: int, rate: float, shift: float) -> Table:
    return beta_binomial(size, rate + shift, SEQUENTIAL.substitute_correlation)


def routed(genuine: Table, share: float) -> Table:
    """A substitute takes this share of the requests."""
    substitute = shifted(len(genuine) - 1, 0.0, SEQUENTIAL.substitute_rate)
    return [(1 - share) * a + share * b for a, b in zip(genuine, substitute, strict=True)]


def bet_on_more(backed: Table, null: Table) -> Table:
    """Payoffs that never fall as the count rises, and average 1 under the null.

    They are the likelihood ratios, with neighbours pooled wherever those would fall. So they
    average at most 1 for any endpoint whose counts are stochastically below the null's.
    """
    pools: list[tuple[float, float, int]] = []
    for above, below in zip(backed, null, strict=True):
        width = 1
        while pools and pools[-1][0] * below >= above * pools[-1][1]:
            last_above, last_below, last_width = pools.pop()
            above, below, width = above + last_above, below + last_below, width + last_width
        pools.append((above, below, width))
    return [above / below for above, below, width in pools for _ in range(width)]


def bet_on_fewer(backed: Table, null: Table) -> Table:
    return bet_on_more(backed[::-1], null[::-1])[::-1]
