import random
import time
import tracemalloc
from contextlib import suppress
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbf.errors import InvalidDataError, UnavailableError
from kbf.ipfs.blocks import MemoryBlockStore, read_stored_file, store_file
from kbf.ipfs.car import CarReader, car_header, export_car, import_car, is_car, read_car, write_car
from kbf.ipfs.cid import DAG_PB, RAW, Cid
from kbf.ipfs.wire import field, varint
from kbf.retry_after import retry_after_seconds

EMPTY_DIRECTORY = "QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3Nn"


def put(store, block, codec=DAG_PB):
    cid = Cid.of_block(codec, block)
    store.put_many({cid: block})
    return cid


def file_node(parts):
    links = b"".join(field(2, field(1, bytes(cid))) for cid, _ in parts)
    return links + field(1, field(1, 2) + b"".join(field(4, size) for _, size in parts))


def test_known_cids():
    cid = Cid.parse(EMPTY_DIRECTORY)
    assert str(cid) == EMPTY_DIRECTORY and cid.matches(b"\x0a\x02\x08\x01")
    assert str(cid.as_v1()) == "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354"
    assert read_stored_file(MemoryBlockStore(), Cid.parse("bafkqaaa")) == b""


@given(st.integers(0, 2**62), st.binary(min_size=32, max_size=32))
def test_cids_round_trip(codec, digest):
    cid = Cid.v1(codec, digest)
    assert Cid.parse(str(cid)) == Cid.parse(str(cid).upper()) == Cid.from_bytes(bytes(cid)) == cid


@pytest.mark.parametrize("text", ["", "b", "Qm", EMPTY_DIRECTORY[:-1], "bafkreié", "z" * 10**6])
def test_bad_cids_are_refused(text):
    with pytest.raises(InvalidDataError, match="not a usable CID"):
        Cid.parse(text)


def test_a_damaged_store_is_unavailable_not_wrong():
    store = MemoryBlockStore()
    cid = store_file(store, b"evidence")
    store.blocks[cid] = b"evidenze"
    with pytest.raises(UnavailableError, match="damaged"):
        read_stored_file(store, cid)


def test_an_audit_and_its_reference_travel_as_one_car():
    store, elsewhere = MemoryBlockStore(), MemoryBlockStore()
    files = [random.Random(1).randbytes(600_000), b"reference"]
    roots = [store_file(store, data) for data in files]
    stray = store_file(store, b"stray")
    car = export_car(store, roots)
    assert is_car(car) and not is_car(b'{"roots": []}')
    assert stray not in read_car(car)[1]
    assert import_car(elsewhere, write_car(roots, store.blocks)) == roots
    assert [read_stored_file(elsewhere, root) for root in roots] == files
    assert elsewhere.get(stray) is None


def test_every_cut_or_changed_block_of_a_car_is_refused_and_nothing_is_kept():
    store, elsewhere = MemoryBlockStore(), MemoryBlockStore()
    root = put(store, file_node([(put(store, b"one", RAW), 3), (put(store, b"two", RAW), 3)]))
    car = export_car(store, [root])
    cuts = [car[:size] for size in range(len(car))]
    changed = range(len(car_header([root])), len(car))
    flips = [car[:at] + bytes([car[at] ^ 1]) + car[at + 1 :] for at in changed]
    for broken in cuts + flips:
        with pytest.raises(InvalidDataError):
            import_car(elsewhere, broken)
    assert not elsewhere.blocks
    reader = CarReader()
    assert dict(item for byte in car for item in reader.feed(bytes([byte]))) == store.blocks


@pytest.mark.parametrize(
    ("leaf", "width", "depth", "refusal"),
    [(b"x", 100, 6, "larger than"), (b"", 100, 6, "more than 16,384"), (b"x", 1, 40, "deep")],
)
def test_small_dags_that_unfold_past_a_limit_are_refused(leaf, width, depth, refusal):
    store = MemoryBlockStore()
    cid, size = put(store, leaf, RAW), len(leaf)
    for _ in range(depth):
        cid, size = put(store, file_node([(cid, size)] * width)), size * width
    with pytest.raises(InvalidDataError, match=refusal):
        read_stored_file(store, cid)


def test_a_part_larger_than_stated_is_refused():
    store = MemoryBlockStore()
    with pytest.raises(InvalidDataError, match="not the part"):
        read_stored_file(store, put(store, file_node([(put(store, b"longer", RAW), 1)])))


def test_a_huge_block_is_refused_from_its_length_alone():
    with pytest.raises(InvalidDataError, match="over 2 MiB"):
        read_car(car_header([]) + varint(2**40))


def mutate(generator, data):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        choices = [b"", generator.randbytes(1), varint(2 ** generator.randrange(70)), data[:at]]
        data[at : at + generator.choice([0, 1, 1, 8])] = generator.choice(choices)
    return bytes(data)


def test_fuzzed_readers_only_ever_refuse_and_stay_small():
    generator, store = random.Random(6), MemoryBlockStore()
    leaf = put(store, b"leaf", RAW)
    file = put(store, file_node([(put(store, file_node([(leaf, 4)] * 2)), 8), (leaf, 4)]))
    directory = put(store, field(2, field(1, bytes(file)) + field(2, b"a")) + field(1, field(1, 1)))
    shard_data = field(1, field(1, 5) + field(6, 256))
    shard = put(store, field(2, field(1, bytes(file)) + field(2, b"0Fa")) + shard_data)
    car = export_car(store, [directory, shard])
    read = 0
    tracemalloc.start()
    try:
        for _ in range(4000):
            cid, path = generator.choice([(file, ()), (directory, ("a",)), (shard, ("a",))])
            text = str(generator.choice([cid, EMPTY_DIRECTORY])).encode()
            with suppress(InvalidDataError):
                Cid.parse(mutate(generator, text).decode("latin-1"))
            with suppress(InvalidDataError):
                import_car(MemoryBlockStore(), mutate(generator, car))
            # Named by its own hash, so that the mutant reaches the decoder.
            mutant = put(store, mutate(generator, store.get(cid)))
            with suppress(InvalidDataError, UnavailableError):
                read += bool(read_stored_file(store, mutant, path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < read < 4000
    assert peak < 8 * 2**20


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"retry-after": " 1.5"}, 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        *[({"retry-after": value}, None) for value in ("soon", "nan", "inf", "-1")],
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after_seconds(headers) == seconds


def test_retry_after_as_a_future_date():
    date = formatdate(time.time() + 86400, usegmt=True)
    assert retry_after_seconds({"retry-after": date}) == pytest.approx(86400, abs=600)
