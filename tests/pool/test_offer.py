import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

from skactive._data import CandidateSet

steps = st.lists(st.tuples(st.sampled_from(["only", "without"]), st.lists(st.integers(0, 29))))


@given(steps)
def test_an_offer_equals_a_mask(changes):
    offer, mask = CandidateSet(30), np.ones(30, dtype=bool)
    for change, positions in changes:
        offer = getattr(offer, change)(np.array(positions, dtype=int))
        mask &= np.isin(np.arange(30), positions) == (change == "only")
    assert len(offer) == mask.sum()
    assert_array_equal(offer.positions(), np.flatnonzero(mask))
    assert_array_equal(offer.contains(np.arange(30)), mask)
    assert_array_equal(offer.mask(7, 19), mask[7:19])


@pytest.mark.parametrize("size", [10_000, 10**6, 10**12])
def test_samples_are_uniform_nested_and_on_offer(size):
    barred = CandidateSet(size).sample(500, seed=0)
    offer = CandidateSet(size).without(barred)
    small, large = offer.sample(100, seed=0), offer.sample(2000, seed=0)
    assert (len(small), len(large)) == (100, 2000)
    assert (np.diff(large) > 0).all()
    assert set(small) < set(large) - set(barred)
    assert not set(large) & set(barred)
    assert stats.kstest(large / size, "uniform").pvalue > 0.001
