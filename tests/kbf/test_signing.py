import pytest
from eth_account import Account
from eth_account.messages import encode_defunct
from eth_utils import to_checksum_address
from hypothesis import given, settings
from hypothesis import strategies as st

from kbf.errors import InputError, InvalidDataError
from kbf.signing import Signer, check_signature, checksum_address

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
SIGNER = Signer(b"\x07" * 32)


@settings(max_examples=30)
@given(st.integers(1, ORDER - 1), st.text())
def test_signatures_are_those_of_eth_account(number, message):
    signer, account = Signer(number.to_bytes(32)), Account.from_key(number.to_bytes(32))
    expected = account.sign_message(encode_defunct(text=message)).signature.to_0x_hex()
    assert (signer.address, signer.sign(message)) == (account.address, expected)
    check_signature(message, expected, account.address)
    with pytest.raises(InvalidDataError, match="did not sign"):
        check_signature(message + ".", expected, account.address)


@given(st.integers(0, 64), st.integers(1, 255))
def test_an_edited_signature_is_refused(place, flip):
    raw = bytearray.fromhex(SIGNER.sign("m")[2:])
    raw[place] ^= flip
    with pytest.raises(InvalidDataError):
        check_signature("m", "0x" + raw.hex(), SIGNER.address)


def test_the_high_twin_of_a_signature_is_refused():
    raw = bytes.fromhex(SIGNER.sign("m")[2:])
    twin = raw[:32] + (ORDER - int.from_bytes(raw[32:64])).to_bytes(32) + bytes([55 - raw[64]])
    with pytest.raises(InvalidDataError, match="canonical"):
        check_signature("m", "0x" + twin.hex(), SIGNER.address)


@pytest.mark.parametrize("secret", [b"", b"\x01" * 31, bytes(32), ORDER.to_bytes(32)])
def test_an_unusable_key_is_refused(secret):
    with pytest.raises(InputError):
        Signer(secret)


@given(st.binary(min_size=20, max_size=20))
def test_addresses_are_spelled_as_eip_55(raw):
    assert checksum_address("0x" + raw.hex()) == to_checksum_address(raw)


def test_a_mistyped_address_is_refused_and_a_key_is_never_shown():
    with pytest.raises(InputError, match="checksum"):
        checksum_address(SIGNER.address.swapcase())
    with pytest.raises(InputError) as refusal:
        checksum_address("0x" + SIGNER.secret.hex())
    assert SIGNER.secret.hex() not in f"{refusal.value} {SIGNER!r}"
