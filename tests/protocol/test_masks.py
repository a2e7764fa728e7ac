import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from frugalfed import FrugalfedError
from frugalfed.protocol import fixed_point, masks, sums
from frugalfed.protocol.roster import Member
from frugalfed.protocol.sums import Term

KEYS = [X25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (10, 20, 30, 40)]
ROSTER = tuple(
    Member(name=str(n), key=k.public_key().public_bytes_raw().hex()) for n, k in enumerate(KEYS)
)
SCHEMA = {
    "change": Term(shape=(2,), dtype="float32", low=-8, high=8),
    "loss": Term(),
    "counts": Term.counts(2),
}


def masked(schema, arrays, site, context=b"step 1"):
    words = fixed_point.encode(schema, sums.declared(schema, arrays), len(KEYS))
    masks.mask(words, KEYS[site], ROSTER, context)
    return words


def total_of(replies):
    total = fixed_point.MaskedTotal(SCHEMA, len(KEYS))
    for reply in replies:
        total.add(reply)
    return total.sums


SITE = st.fixed_dictionaries(
    {
        "change": st.lists(st.floats(-8, 8, width=32), min_size=2, max_size=2),
        "loss": st.floats(-1e6, 1e6),
        "counts": st.lists(st.integers(0, 2**59), min_size=2, max_size=2),
    }
)


@given(st.lists(SITE, min_size=4, max_size=4))
def test_masks_cancel_and_leave_the_total(sites):
    found = total_of(masked(SCHEMA, own, site) for site, own in enumerate(sites))
    expected = {name: np.sum([own[name] for own in sites], axis=0) for name in SCHEMA}
    assert found["counts"].tolist() == expected["counts"].tolist()
    assert found["change"] == pytest.approx(expected["change"], abs=1e-7)
    assert found["loss"] == pytest.approx(expected["loss"], abs=1e-8)


def test_the_ends_of_a_range_do_not_wrap_and_what_is_beyond_is_refused():
    own = {"change": [8, -8], "loss": 1e9, "counts": [0, 1]}
    found = total_of(masked(SCHEMA, own, site) for site in range(4))
    assert (found["change"].tolist(), found["loss"]) == ([32, -32], 4e9)
    for beyond in ({"change": [8.1, 0]}, {"loss": -2e9}, {"counts": [2**61, 0]}):
        with pytest.raises(sums.Unfit, match="out of range"):
            masked(SCHEMA, own | beyond, 0)


def test_a_missing_site_or_another_context_is_noticed():
    own = sums.zeros(SCHEMA)
    three = [masked(SCHEMA, own, site) for site in range(3)]
    for replies in (three, [*three, masked(SCHEMA, own, 3, b"other weights")]):
        with pytest.raises(FrugalfedError, match="did not cancel"):
            total_of(replies)


def test_a_masked_reply_looks_uniform_and_changes_wholly_with_the_step():
    schema = {"a": Term(shape=(70_000,), dtype="float32", low=-1, high=1), "b": Term.counts(20_000)}
    first, second = (
        np.concatenate(
            [w.view(np.uint8) for w in masked(schema, sums.zeros(schema), 1, step).values()]
        )
        for step in (b"step 1", b"step 2")
    )
    for data in (first, first ^ second, first - second):
        assert chisquare(np.bincount(data, minlength=256)).pvalue > 0.001
    assert len(np.unique(first.view(np.uint64))) == len(first) // 8  # no stream starts over


def test_a_twin_of_another_sites_key_does_not_cancel_its_mask():
    """Equal streams for two keys, one added and one subtracted, would leave a reply bare."""
    victim = ROSTER[0]
    honest = Member(name="honest", key="09" + "00" * 31)
    # Adding a point of low order gives another key, 1/u, with the same shared secrets.
    inverse = pow(9, -1, 2**255 - 19)
    twin = Member(name="twin", key=inverse.to_bytes(32, "little").hex())
    secrets = {
        KEYS[0].exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(each.key)))
        for each in (honest, twin)
    }
    assert len(secrets) == 1
    streams = []
    for other in (honest, twin):
        words = fixed_point.no_words(SCHEMA)
        masks.mask(words, KEYS[0], (victim, other), b"step 1")
        streams.append(words["wide"])
    assert (streams[0] != streams[1]).all()
    assert (streams[0] + streams[1]).all()


def test_a_failure_is_counted_and_leaves_no_total_of_the_other_sites():
    replies = [masked(SCHEMA, sums.zeros(SCHEMA), site) for site in range(3)]
    replies.append(fixed_point.failed_words(SCHEMA))
    masks.mask(replies[3], KEYS[3], ROSTER, b"step 1")
    with pytest.raises(FrugalfedError, match="At 1 of the 4 sites"):
        total_of(replies)
    values = sum(reply["wide"] for reply in replies)[: fixed_point.FAILED_AT]
    assert values.all()  # the others' total is zeros
