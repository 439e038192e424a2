import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbf.errors import InvalidDataError
from kbf.merkle import MerkleTree, leaf_hash, root_from_proof

# The test vectors of Certificate Transparency, the first user of RFC 6962.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
LEAVES += ["606162636465666768696a6b6c6d6e6f"]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]


@st.composite
def selections(draw):
    size = draw(st.integers(1, 70))
    hashes = [leaf_hash(bytes([index])) for index in range(size)]
    chosen = draw(st.sets(st.integers(0, size - 1), min_size=1))
    return MerkleTree(hashes), size, {index: hashes[index] for index in chosen}


@pytest.mark.parametrize("size", range(9))
def test_roots_are_those_of_rfc_6962(size):
    tree = MerkleTree([leaf_hash(bytes.fromhex(leaf)) for leaf in LEAVES[:size]])
    assert tree.root.hex() == ROOTS[size]


@given(selections())
def test_a_proof_leads_to_the_root_only_from_its_own_leaves(selection):
    tree, size, leaves = selection
    proof = tree.prove(leaves)
    assert root_from_proof(leaves, size, proof) == tree.root
    for index in leaves:
        assert root_from_proof(leaves | {index: leaf_hash(b"no")}, size, proof) != tree.root
    for place in range(len(proof)):
        edited = [*proof[:place], bytes(32), *proof[place + 1 :]]
        assert root_from_proof(leaves, size, edited) != tree.root


@given(selections())
def test_a_proof_of_the_wrong_shape_is_refused(selection):
    tree, size, leaves = selection
    proof = tree.prove(leaves)
    with pytest.raises(InvalidDataError, match="too long"):
        root_from_proof(leaves, size, [*proof, tree.root])
    for index in (-1, size):
        with pytest.raises(InvalidDataError, match="outside"):
            root_from_proof(leaves | {index: tree.root}, size, proof)
    if proof:
        with pytest.raises(InvalidDataError, match="too short"):
            root_from_proof(leaves, size, proof[1:])
