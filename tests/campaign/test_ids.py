"""Finding rows by id."""

import pickle
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skactive.campaign._values import Ids


def pools(ids):
    return st.tuples(st.lists(ids, min_size=1, unique=True), st.lists(ids))


def by_search(values, wanted):
    return [values.index(id_) if id_ in values else -1 for id_ in wanted]


@given(pools(st.integers(-(2**63), 2**63 - 1)) | pools(st.text(min_size=1)))
def test_find_equals_a_plain_search(case):
    values, others = case
    ids = pickle.loads(pickle.dumps(Ids(values, len(values))))
    assert ids.find(others + values).tolist() == by_search(values, others + values)


def test_strings_with_the_same_hash_are_told_apart():
    values, wanted = ["b", "cc", "a", "c"], ["a", "b", "c", "d", "cc", "ddd"]
    with patch("skactive.campaign._values._keys", lambda ids: np.array([len(id_) for id_ in ids])):
        assert Ids(values, 4).find(wanted).tolist() == by_search(values, wanted)
