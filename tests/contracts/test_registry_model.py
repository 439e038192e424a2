"""The contract on anvil against plain lists, under any order of calls from several auditors."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from chain import contract
from chain.deploy import deploy
from chain.errors import RevertedError
from chain.records import Cursor, Entry, Verdict
from tests.support.chains import cid_of, entry, local_chain

CIDS = [cid_of(name, codec) for name in range(4) for codec in (0x55, 0x70)]
# Hostile subjects: the topic of the per-auditor list, and that of a list of answers.
SUBJECTS = [bytes(32), contract.cid_key(CIDS[0])]
accounts = st.integers(0, 1)
places = st.sampled_from([(None, 0)] * 4 + [(1, 0), (1, 1), (1, 2), (2, 0), (3, 0), (None, 1)])
entries = st.builds(
    lambda cid, subject, verdict, place, answers: Entry(cid, subject, verdict, *place, answers),
    st.sampled_from(CIDS),
    st.sampled_from(SUBJECTS),
    st.sampled_from(Verdict),
    places,
    st.sampled_from([None, *CIDS[:2]]),
)


async def accepted(chain, sender, function, *arguments):
    """Call the contract directly, since the client would leave out repeats."""
    call = contract.encode_call(function, *arguments)
    fields = {"from": sender, "to": chain.registry.address, "data": "0x" + call.hex()}
    try:
        await chain.ask("eth_call", fields, "latest")
    except RevertedError:
        return False
    await chain.transact(sender, chain.registry.address, call)
    return True


async def all_ids(read):
    page = await read(limit=2)
    ids = [item.id for item in page.items]
    while page.next:
        page = await read(start=page.next, limit=2)
        ids += [item.id for item in page.items]
    return ids[::-1]


class RegistryModel(RuleBasedStateMachine):
    def __init__(self, run, chain):
        super().__init__()
        self.run, self.chain = run, chain
        self.auditors = [chain.writer(account).wallet.address for account in range(2)]
        self.snapshot = run(chain.ask("evm_snapshot"))
        self.records, self.series, self.retracted, self.gateways = {}, {}, [], {}

    def send(self, account, function, *arguments):
        return self.run(accepted(self.chain, self.auditors[account], function, *arguments))

    @initialize(claims=st.lists(entries, min_size=8, max_size=8))
    def populate(self, claims):
        """Hypothesis turns rules off at random, which would leave most runs with no records."""
        for account in (0, 1):
            self.commit(account, SUBJECTS[0], 2)
        for index, claim in enumerate(claims):
            self.record(index % 2, [replace(claim, cid=CIDS[index // 2])])

    @precondition(lambda self: self.records)
    @rule(choices=st.data())
    def retract_an_existing_record(self, choices):
        auditor, cid = choices.draw(st.sampled_from(list(self.records)))
        self.retract(self.auditors.index(auditor), cid)

    @rule(account=accounts, commitment=st.sampled_from(SUBJECTS), size=st.integers(0, 3))
    def commit(self, account, commitment, size):
        assert self.send(account, "commit", commitment, size) == (size > 0)
        if size:
            self.series.setdefault((self.auditors[account], commitment), size)

    @rule(account=accounts, batch=st.lists(entries, min_size=1, max_size=4))
    def record(self, account, batch):
        auditor, after, valid = self.auditors[account], dict(self.records), True
        sizes = {None: 1} | {
            id: size
            for id, ((owner, _), size) in enumerate(self.series.items(), 1)
            if owner == auditor
        }
        for claim in batch:
            if (auditor, claim.cid) not in after:
                valid &= claim.number < sizes.get(claim.series, 0)
                after[auditor, claim.cid] = claim
        assert self.send(account, "record", [contract.entry_row(each) for each in batch]) == valid
        if valid:
            self.records = after

    @rule(account=accounts, cid=st.sampled_from(CIDS))
    def retract(self, account, cid):
        key = (self.auditors[account], cid)
        assert self.send(account, "retract", *contract.split_cid(cid)) == (key in self.records)
        if key in self.records and key not in self.retracted:
            self.retracted.append(key)

    @rule(account=accounts, url=st.sampled_from([b"", b"https://a.example", b"\xff" * 256]))
    def announce(self, account, url):
        assert self.send(account, "announce", url)
        self.gateways[self.auditors[account]] = url.decode(errors="replace") or None

    def teardown(self):
        try:
            self.run(self.compare_records())
            self.run(self.compare_lists())
        finally:
            self.run(self.chain.ask("evm_revert", self.snapshot))

    async def compare_records(self):
        changes = await self.chain.registry.changes(Cursor())
        assert [(r.auditor, r.entry, r.retracted, r.gateway) for r in changes.records] == [
            (key[0], claim, key in self.retracted, self.gateways.get(key[0]))
            for key, claim in self.records.items()
        ]
        assert [(r.auditor, r.entry.cid) for r in changes.retracted] == self.retracted
        for id, (key, size) in enumerate(self.series.items(), 1):
            found = await self.chain.registry.find_series(*key)
            assert (found.id, found.auditor, found.commitment, found.size) == (id, *key, size)

    async def compare_lists(self):
        registry = self.chain.registry

        def expected(auditor, **fields):
            return [
                id
                for id, ((owner, _), claim) in enumerate(self.records.items(), 1)
                if auditor in (None, owner) and replace(claim, **fields) == claim
            ]

        for auditor in (None, *self.auditors):
            for subject in SUBJECTS:
                read = partial(registry.by_subject, subject, auditor)
                assert await all_ids(read) == expected(auditor, subject=subject)
            for cid in CIDS[:2]:
                read = partial(registry.answering, cid, auditor)
                assert await all_ids(read) == expected(auditor, answers=cid)
        for auditor in self.auditors:
            assert await all_ids(partial(registry.by_auditor, auditor)) == expected(auditor)
            found = await registry.find(auditor, CIDS)
            assert sorted(record.id for record in found.values()) == expected(auditor)
            own = [id for id, (owner, _) in enumerate(self.series, 1) if owner == auditor]
            assert await all_ids(partial(registry.series_by_auditor, auditor)) == own


@pytest.fixture(scope="module")
def running():
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        stack = AsyncExitStack()
        chain = runner.run(stack.enter_async_context(local_chain()))
        try:
            runner.run(deploy(chain.writer().wallet))
            yield runner.run, chain
        finally:
            runner.run(stack.aclose())


def test_the_contract_agrees_with_the_model(running):
    limits = settings(max_examples=20, stateful_step_count=25)
    run_state_machine_as_test(lambda: RegistryModel(*running), settings=limits)


@pytest.mark.parametrize(
    ("field", "value"),
    [(0, 0), (0, 0x71), (3, 4), (6, 0x71), (7, b"d" * 32)],
    ids=["no codec", "dag-cbor", "verdict", "answered codec", "answered digest alone"],
)
def test_no_entry_that_readers_cannot_decode_gets_in(running, field, value):
    run, chain = running
    row = list(contract.entry_row(entry(1)))
    row[field] = value
    assert not run(accepted(chain, chain.writer().wallet.address, "record", [row]))
