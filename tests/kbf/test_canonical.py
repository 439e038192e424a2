import json

import pytest
import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st

from kbf.canonical import canonical_bytes, content_id, join_members, parse_document
from kbf.errors import InvalidDataError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def test_antseeds_cases(shared):
    *cases, lone_surrogate = json.loads((shared / "vectors/antseed/cases.json").read_bytes())[
        "canonicalJson"
    ]
    for case in cases:
        value = parse_document(b'{"v":%b}' % case["inputJson"].encode(), "a case")["v"]
        assert canonical_bytes(value) == case["canonical"].encode()
        assert content_id(value) == case["hash"]
    with pytest.raises(InvalidDataError):
        canonical_bytes(json.loads(lone_surrogate["inputJson"]))


@given(values)
@example([1.0, -0.0, 1e-4, 0.1 + 0.2, 2.0**53 - 1, '\x00\x1f\x7f\u2028"\\😀'])
@example([9.9e-5])
@example([1e16])
@example({"\uffff": 0, "😀": 0})
def test_the_quick_way_gives_the_bytes_of_the_general_encoder(value):
    assert canonical_bytes(value) == rfc8785.dumps(json.loads(json.dumps(value), parse_int=float))


@given(values)
def test_the_canonical_form_is_a_fixed_point(value):
    data = canonical_bytes({"v": value})
    assert canonical_bytes(parse_document(data, "it")) == data


@given(st.dictionaries(st.text("abcAB", min_size=1), values, max_size=4))
def test_joined_members_are_the_canonical_object(document):
    members = {key: canonical_bytes(value) for key, value in document.items()}
    assert join_members(members) == canonical_bytes(document)


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b"[]", b"{} {}", b'{"a":1,"a":1}', b'{"a":1,"\\u0061":1}', b'{"a":"\xff"}'),
        *(b'{"a":NaN}', b'{"a":1e999}', b'{"a":"\\ud800"}', b'{"a":%b}' % (b"9" * 400)),
        b'{"a":%b}' % (b"[" * 300 + b"]" * 300),
        b'{"a":[%b0]}' % (b"0," * 2_000_000),
    ],
    ids=lambda data: repr(data[:20]),
)
def test_what_has_no_one_meaning_gets_no_id(data):
    with pytest.raises(InvalidDataError):
        content_id(parse_document(data, "it"))
