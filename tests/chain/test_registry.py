import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from chain.errors import ChainInputError, NoRegistryError, RpcUnavailableError, WrongCodeError
from chain.records import Cursor, Entry, Verdict
from chain.registry import Registry
from tests.support.chains import SUBJECT, cid_of, entry, local_chain

GOLDEN_STATE = Path(__file__).with_name("registry-v1-state.json")


def cids(records):
    return [record.entry.cid for record in records]


async def test_every_field_comes_back_at_its_limits(chain):
    writer = chain.writer()
    series = await writer.commit(b"\xff" * 32, 2**32 - 1)
    await writer.announce("https://example.org/" + "é" * 118)
    claim = Entry(
        cid_of(1, 0x70), b"\xff" * 32, Verdict.UNDETERMINED, series.id, 2**32 - 2, cid_of(2, 0x70)
    )
    (record,) = (await writer.record([claim])).records
    head = await chain.rpc.block()
    assert (record.entry, record.auditor) == (claim, writer.wallet.address)
    assert (record.block, record.time) == (head.number, head.time)
    assert record.gateway == "https://example.org/" + "é" * 118
    assert await chain.registry.series(series.id) == series
    assert await chain.registry.series(series.id + 1) is None


@pytest.mark.parametrize("spam", [10, 10_000])
async def test_spam_neither_hides_nor_slows_trusted_auditors(chain, provider, proxied, spam):
    first, second, silent = (chain.writer(account) for account in range(3))
    await first.announce("https://first.example")
    await first.record([entry("old"), entry("new")])
    await second.record([entry("other")])
    await chain.spam(spam)
    trusted = [writer.wallet.address for writer in (first, second, silent)]

    pages = await Registry(proxied).by_subject_from(SUBJECT, map(str.lower, trusted))

    assert sorted(provider.methods) == ["eth_call", "eth_getCode"]
    assert [cids(pages[auditor].items) for auditor in trusted] == [
        [cid_of("new"), cid_of("old")],
        [cid_of("other")],
        [],
    ]
    assert pages[trusted[0]].items[0].gateway == "https://first.example"
    assert await chain.registry.record_count() == spam + 3


async def test_a_flood_of_answers_hides_no_named_auditor(chain):
    writer = chain.writer()
    await writer.record([entry("reply", answers=cid_of("audit"))])
    await chain.spam(300, answers=cid_of("audit"))
    everyone = await chain.registry.answering(cid_of("audit"), limit=1000)
    named = await chain.registry.answering(cid_of("audit"), writer.wallet.address)
    assert len(everyone.items) == 256 and everyone.next
    assert cids(named.items) == [cid_of("reply")]


async def test_trusting_nobody_finds_nothing(chain):
    await chain.spam(3)
    nobody = "0x" + "00" * 20
    assert await chain.registry.by_subject_from(SUBJECT, []) == {}
    assert (await chain.registry.by_subject(SUBJECT, nobody)).items == ()


async def test_a_missing_or_foreign_contract_is_never_read_as_empty():
    async with local_chain() as chain:
        with pytest.raises(NoRegistryError, match="chain 31337"):
            await chain.registry.by_subject(SUBJECT)
        await chain.ask("anvil_setCode", chain.registry.address, "0x00")
        with pytest.raises(WrongCodeError):
            await chain.registry.by_subject(SUBJECT)


async def test_a_copy_at_another_address_is_a_registry_of_its_own(chain):
    await chain.spam(1)
    elsewhere, code = "0x" + "ab" * 20, await chain.rpc.code(chain.registry.address)
    await chain.ask("anvil_setCode", elsewhere, "0x" + code.hex())
    assert await Registry(chain.rpc, elsewhere).record_count() == 0


async def test_a_follower_learns_of_records_and_retractions_once(chain):
    writer = chain.writer()
    await writer.record([entry("mine")])
    await chain.spam(299)
    first = await chain.registry.changes(Cursor())
    second = await chain.registry.changes(Cursor(**json.loads(json.dumps(asdict(first.cursor)))))
    assert (first.more, second.more) == (True, False)
    assert [record.id for record in first.records + second.records] == list(range(1, 301))

    await writer.retract(cid_of("mine"))
    assert (await chain.registry.changes(second.cursor, trail=1)).retracted == ()
    third = await chain.registry.changes(second.cursor)
    assert (third.records, cids(third.retracted)) == ((), [cid_of("mine")])
    assert (await chain.registry.changes(third.cursor)).retracted == ()


async def test_a_follower_may_trail_to_before_the_deployment(chain):
    await chain.spam(1)
    assert (await chain.registry.changes(Cursor(), trail=100)).records == ()


async def test_a_follower_restarts_after_a_reorg(chain):
    writer = chain.writer()
    await writer.record([entry("kept")])
    async with chain.orphaned():
        await writer.record([entry("dropped")])
        before = await chain.registry.changes(Cursor())
    await writer.record([entry("instead")])
    after = await chain.registry.changes(before.cursor)
    assert (before.restarted, after.restarted) == (False, True)
    assert cids(after.records) == [cid_of("kept"), cid_of("instead")]


async def test_lag_is_taken_for_neither_a_reorg_nor_an_absence(chain, provider, proxied):
    series = await chain.writer().commit(SUBJECT, 1)
    cursor = (await chain.registry.changes(Cursor())).cursor
    registry = Registry(proxied)
    provider.lag = 1
    assert await registry.series(series.id) is None
    with pytest.raises(RpcUnavailableError, match="has not reached block"):
        await registry.changes(cursor)
    provider.lag_every = 2
    for _ in range(2):
        assert await registry.series(series.id, not_before=series.block) == series


@pytest.mark.parametrize(
    "fields",
    [
        {"cid": b"\x12\x20" + bytes(32)},
        {"cid": cid_of(1, 0x71)},
        {"answers": cid_of(1) + b"\n"},
        {"subject": b"short"},
        {"number": -1},
    ],
)
async def test_what_the_contract_cannot_hold_is_refused(chain, fields):
    with pytest.raises(ChainInputError):
        await chain.writer().record([replace(entry(1), **fields)])


async def test_a_chain_written_by_the_first_release_still_reads():
    async with local_chain("--load-state", str(GOLDEN_STATE)) as chain:
        author, checker = (chain.writer(account).wallet.address for account in (0, 1))
        records = (await chain.registry.by_subject(SUBJECT)).items
        assert [(r.auditor, r.entry, r.retracted, r.gateway) for r in records] == [
            (checker, entry("re-check", answers=cid_of("audit")), True, None),
            (
                author,
                entry("audit", verdict=Verdict.DIFF, series=1, number=2),
                False,
                "https://audits.example.org",
            ),
        ]
        assert (await chain.registry.find_series(author, b"c" * 32)).size == 8
