"""Recomputing an audit from its plan and raw bytes, and comparing each claim with the result."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import le
from typing import Any

from kbf.asking.replay import Replay, replay
from kbf.audit.evidence import AuditEvidence, RevealedProbe
from kbf.audit.procedure import Findings, audit_procedure
from kbf.audit.series import opened_commitment, opened_seed
from kbf.errors import InputError, InvalidDataError
from kbf.evidence.checks import Check, failed, require, run_check
from kbf.ipfs.cid import Cid
from kbf.merkle import leaf_hash, root_from_proof
from kbf.reference.document import probe_leaf
from kbf.reference.header import Header
from kbf.reference.probe import Probe, count_matches

AUDIT_CHECKS = (
    "reference-id",
    "probe-proofs",
    "selection",
    "request-bytes",
    "answers",
    "statistics",
    "stopping-point",
    "verdict",
)
# The fixed rule's probabilities keep eight digits, of which the last may vary by platform.
_STATISTICS_TOLERANCE = 2e-7


def check_audit(evidence: AuditEvidence) -> Iterator[Check]:
    yield run_check("reference-id", partial(_reference, evidence))
    yield run_check("probe-proofs", partial(_proofs, evidence))

    probes = {revealed.index: revealed.probe for revealed in evidence.probes}
    selected: set[int] = set()

    def probe_at(index: int) -> Probe:
        if index not in probes:
            raise InvalidDataError(
                f"the plan and the replies lead to probe {index}, which is absent"
            )
        selected.add(index)
        return probes[index]

    try:
        _require_sound_holding_back(evidence.plan.revealed or [], evidence.reference.header)
        procedure = audit_procedure(evidence.plan, evidence.reference.header, probe_at)
        replayed = replay(procedure, evidence.exchanges, evidence.target.protocol)
    except (InvalidDataError, InputError) as error:
        yield failed("selection", str(error))
        return
    yield run_check("selection", partial(_selection, evidence, replayed.result, selected))
    yield run_check("request-bytes", partial(_requests, evidence, replayed))
    yield run_check("answers", partial(_answers, evidence, replayed))
    yield run_check("statistics", partial(_statistics, evidence.result, replayed.result))
    yield run_check("stopping-point", partial(_stopping_point, evidence, replayed))
    yield run_check("verdict", partial(_verdict, evidence.result, replayed.result))


def _reference(evidence: AuditEvidence) -> str:
    reference = evidence.reference
    reference.check()
    planned = evidence.plan.terms.reference_id
    require(planned == reference.reference_id, "the plan names another reference")
    require(
        reference.header.sealed == (evidence.reference_cid is None),
        "a reference is linked by CID exactly when it is not sealed",
    )
    for link in filter(None, (evidence.reference_cid, evidence.plan.rechecks)):
        try:
            Cid.parse(link)
        except InputError as error:
            raise InvalidDataError(str(error)) from None
    return f"the header hashes to {reference.reference_id}"


def _proofs(evidence: AuditEvidence) -> str:
    header = evidence.reference.header
    indices = [revealed.index for revealed in evidence.probes]
    require(indices == sorted(set(indices)), "the probes are repeated or out of order")
    leaves = {each.index: leaf_hash(probe_leaf(each.probe)) for each in evidence.probes}
    proof = [bytes.fromhex(node) for node in evidence.probe_proof]
    root = root_from_proof(leaves, header.probe_count, proof)
    require(root.hex() == header.probe_root, "the probes are not those of the reference")
    _require_header_covers(header, evidence.probes)
    return f"{len(leaves)} probes belong to the reference's {header.probe_count}"


def _require_header_covers(header: Header, revealed: Sequence[RevealedProbe]) -> None:
    """The rule believes the header's self-test totals, and a sealed reference is never loaded."""
    ends = [indices.stop for indices in header.domain_ranges()]
    for number, members in groupby(revealed, lambda each: bisect_right(ends, each.index)):
        domain, probes = header.domains[number], [each.probe for each in members]
        shown = count_matches([outcome for probe in probes for outcome in probe.self_test])
        require(
            {(probe.domain, len(probe.self_test)) for probe in probes}
            == {(domain.name, header.passes)}
            and all(map(le, shown, (domain.matched, domain.mismatched, domain.unanswered))),
            f"the probes contradict what the header says of {domain.name}",
        )


def _require_sound_holding_back(revealed: list[int], header: Header) -> None:
    require(not revealed or header.sealed, "only a sealed reference's probes may be held back")
    require(
        revealed == sorted(set(revealed)) and max(revealed, default=0) < header.probe_count,
        "the probes held back are repeated, out of order or not in the reference",
    )


def _selection(evidence: AuditEvidence, found: Findings, selected: set[int]) -> str:
    plan = evidence.plan
    if plan.series:
        opened_commitment(plan.terms, plan.series)
        require(opened_seed(plan.series).hex() == plan.seed, "the seed is not the series' own")
    claimed = [batch.probes for batch in evidence.result.batches]
    require(claimed == [batch.probes for batch in found.batches], "the seed selects other probes")
    require(len(selected) == len(evidence.probes), "it holds probes that the seed does not select")
    held_back = f", holding back {len(plan.revealed)} said to be public" if plan.revealed else ""
    return f"the seed selects these probes in this order{held_back}"


def _requests(evidence: AuditEvidence, replayed: Replay[Findings]) -> str:
    for position in replayed.wrong_requests:
        raise InvalidDataError(f"exchange {position} is not the request that the plan makes")
    require(
        evidence.result.thinking_discovery == replayed.result.thinking_discovery,
        "the thinking discovery does not follow from the replies",
    )
    return f"all {len(evidence.exchanges)} requests are rebuilt byte for byte"


def _answers(evidence: AuditEvidence, replayed: Replay[Findings]) -> str:
    for position in replayed.unreadable_replies:
        raise InvalidDataError(f"the response of exchange {position} is no completion")
    claimed, found = evidence.result, replayed.result
    for stated, read in zip(claimed.batches, found.batches, strict=False):
        require(
            (stated.exchange, stated.answers, stated.matches)
            == (read.exchange, read.answers, read.matches),
            f"exchange {read.exchange} holds other answers than the result states",
        )
    require(claimed.conditions == found.conditions, "the replies show other conditions")
    require(claimed.usage == found.usage, "the replies report another usage")
    return "the raw replies give the stated answers"


def _statistics(claimed: Findings, found: Findings) -> str:
    words = {"verdict", "verdict_reason", "ruled_out"}
    stated, computed = (each.evaluation.model_dump(exclude=words) for each in (claimed, found))
    require(_agree(stated, computed), "the answers give other statistics")
    stats = found.evaluation.stats
    return f"{stats.target_hamming} of {stats.target_total} scored answers mismatch"


def _stopping_point(evidence: AuditEvidence, replayed: Replay[Findings]) -> str:
    claimed, found, recorded = evidence.result, replayed.result, len(evidence.exchanges)
    require(replayed.requests <= recorded, "the exchanges end before the rule stops")
    require(replayed.requests == recorded, "the exchanges go on after the rule has stopped")
    stated, computed = (
        (each.requests, each.stopped_by, [batch.scored for batch in each.batches])
        for each in (claimed, found)
    )
    require(stated == computed, "the result states another stopping point")
    if found.stopped_by:
        return f"the run was cut short ({found.stopped_by}) after {recorded} requests"
    return f"the rule stops after these {recorded} requests"


def _verdict(claimed: Findings, found: Findings) -> str:
    stated, computed = claimed.evaluation, found.evaluation
    require(
        stated.verdict == computed.verdict,
        f"the replies give {computed.verdict}, not {stated.verdict}",
    )
    require(
        (stated.verdict_reason, stated.ruled_out) == (computed.verdict_reason, computed.ruled_out),
        "the stated reason is not the one that the replies give",
    )
    return f"the replies give {computed.verdict}"


def _agree(stated: Any, computed: Any) -> bool:
    if stated == computed:
        return True
    if isinstance(stated, dict) and isinstance(computed, dict):
        return all(_agree(stated[key], computed[key]) for key in computed)
    both_floats = isinstance(stated, float) and isinstance(computed, float)
    return both_floats and math.isclose(stated, computed, rel_tol=_STATISTICS_TOLERANCE)
