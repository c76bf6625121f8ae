import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cvlesson.utils.neighbours import nearest_rows


def stores():
    rng = np.random.default_rng(0)
    clustered = rng.normal(0, 1, (7000, 12)) @ rng.normal(0, 1, (12, 200)) + rng.normal(0, 0.7, (7000, 200))
    return {
        "clustered": clustered.astype(np.float32),
        "far from zero": (clustered + 6e4).astype(np.uint16),
        "huge": (clustered * 1e25).astype(np.float32),
        "noise": rng.normal(0, 1, (7000, 60)).astype(np.float32),
        "many ties": rng.integers(0, 3, (7000, 6)).astype(np.uint8),
        "all equal": np.ones((7000, 20), np.uint8),
        "one value": rng.integers(0, 5000, (7000, 1)),
    }


@pytest.mark.parametrize(("name", "rows"), stores().items(), ids=list(stores()))
def test_pruned_search_is_exact_and_the_first_row_wins_ties(name, rows):
    store, queries = rows[:6200], rows[6200:]
    wanted = cdist(queries, store, "sqeuclidean").argsort(axis=1, kind="stable")
    for count in (1, 5):
        assert np.array_equal(nearest_rows(store, queries, count), wanted[:, :count])
        assert np.array_equal(nearest_rows(store, queries[:9], count), wanted[:9, :count])
