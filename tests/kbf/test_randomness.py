from collections import Counter
from hashlib import sha256
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from kbf.randomness import HashStream


def test_the_stream_is_the_specified_one():
    blocks = b"".join(sha256(b"seedlabel" + bytes(7) + bytes([n])).digest() for n in range(2))
    stream = HashStream(b"seed", "label")
    assert b"".join(stream.below(2**64).to_bytes(8) for _ in range(8)) == blocks


def test_a_large_bound_favours_no_values():
    stream = HashStream(b"seed", "bound")
    thirds = Counter(stream.below(3 << 62) >> 62 for _ in range(3000))
    assert chisquare([thirds[third] for third in range(3)]).pvalue > 0.001


def test_every_order_is_equally_likely():
    stream = HashStream(b"seed", "order")
    orders = Counter(tuple(stream.shuffled("abcd")) for _ in range(6000))
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.001


@given(st.binary(), st.lists(st.integers()), st.integers(0, 20))
def test_a_draw_is_the_start_of_the_shuffle(seed, items, count):
    shuffled = HashStream(seed, "draw").shuffled(items)
    assert sorted(shuffled) == sorted(items)
    assert list(islice(HashStream(seed, "draw").draw(items), count)) == shuffled[:count]
