"""What a reference's self-test lets us expect of each request, and the bets that follow."""

from functools import lru_cache
from math import comb, sqrt

from kbf.reference.header import Domain, Header
from kbf.rules.bets import (
    Table,
    bet_on_fewer,
    bet_on_more,
    beta_binomial,
    derailing,
    routed,
    shifted,
    wilson_upper,
)
from kbf.rules.parameters import SEQUENTIAL, Allowance


class Calibration:
    """A mismatch is a wrong answer. A miss is a mismatch or no answer."""

    def __init__(self, header: Header) -> None:
        self.mismatches, self.scored = header.self_mismatches, header.self_total
        self.asked = header.probe_count * header.passes
        self.misses = self.asked - self.scored + self.mismatches

    def margin(self, allowance: Allowance) -> float:
        bound = wilson_upper(self.mismatches, self.scored, allowance.deviations)
        return max(bound - self.mismatches / self.scored, allowance.least_margin)

    def allowed(self, domain: Domain, allowance: Allowance) -> tuple[float, float]:
        """The mismatch rate and correlation that the genuine model is allowed in a domain."""
        weight = domain.matched + domain.mismatched + SEQUENTIAL.pooling
        rate = (domain.mismatched + SEQUENTIAL.pooling * self.mismatches / self.scored) / weight
        # Doubt about the domain's rate makes the errors of one request move together.
        correlation = SEQUENTIAL.honest_correlation + 1 / (weight + 1)
        return min(rate + self.margin(allowance), SEQUENTIAL.highest_rate), correlation

    def miss_rate(self, domain: Domain) -> float:
        misses = domain.mismatched + domain.unanswered
        pooled = SEQUENTIAL.pooling * self.misses / self.asked
        return (misses + pooled) / (domain.matched + misses + SEQUENTIAL.pooling)

    def last_look_convicts(self, mismatches: int, asked: int, allowance: Allowance) -> bool:
        """Fisher's exact test of one whole pass against the self-test, made worse by a margin."""
        excused = self.mismatches + round(allowance.last_look_margin * self.scored)
        errors = mismatches + min(excused, self.scored)
        tail = sum(
            comb(asked, count) * comb(self.scored, errors - count)
            for count in range(mismatches, min(asked, errors) + 1)
        )
        return tail / comb(asked + self.scored, errors) <= SEQUENTIAL.last_look_level


def honest_limit(errors: int, trials: int, asked: int) -> float:
    """The highest error rate over `asked` probes that is unremarkable beside the self-test's."""
    deviations = SEQUENTIAL.band_deviations * sqrt(1 + trials / asked)
    rate = (errors + 1) / (trials + 2)
    return min(1.0, rate + deviations * sqrt(rate * (1 - rate) / trials))


@lru_cache(maxsize=1024)
def diff_bets(size: int, rate: float, correlation: float, share: float) -> tuple[Table, Table]:
    """Payoffs by mismatches, against the genuine model: on a shift, and on a routed share."""
    genuine = beta_binomial(size, rate, correlation)
    null = derailing(genuine, SEQUENTIAL.derailed)
    on_shift = bet_on_more(shifted(size, rate, SEQUENTIAL.shift), null)
    on_share = bet_on_more(routed(null, share), null)
    cap = SEQUENTIAL.request_cap
    return [min(payoff, cap) for payoff in on_shift], [min(payoff, cap) for payoff in on_share]


@lru_cache(maxsize=1024)
def bet_against_shift(size: int, rate: float, shift: float) -> Table:
    """Payoffs by misses, against an endpoint that misses `shift` more than `rate`."""
    genuine = beta_binomial(size, rate, SEQUENTIAL.honest_correlation)
    return bet_on_fewer(derailing(genuine, SEQUENTIAL.derailed), shifted(size, rate, shift))


@lru_cache(maxsize=1024)
def bet_against_share(size: int, rate: float, share: float) -> Table:
    """Payoffs by misses, against a router, even one whose other replies are flawless."""
    genuine = beta_binomial(size, rate, SEQUENTIAL.honest_correlation)
    derailed = min(SEQUENTIAL.derailed, share / 10)
    return bet_on_fewer(derailing(genuine, derailed), routed([1.0] + [0.0] * size, share))
