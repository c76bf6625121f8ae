"""Probes that fit ridge regression onto class indicators."""

from typing import Annotated

import numpy as np

from cvlesson.core import ridge
from cvlesson.core.data import Array, Examples, Floats, flat, floats
from cvlesson.core.draws import generator
from cvlesson.core.errors import InputError
from cvlesson.core.parallel import gather
from cvlesson.core.registry import Param, probe

EXACT_ROWS = 4096  # past this, the kernel's square matrix gives way to landmarks
LANDMARKS = 2048
MAX_LINEAR_RANK = 8192
Ridge = Annotated[float, Param("Ridge", min=1e-3, max=1e6)]


@probe(takes_flat=True)
def linear(train: Examples, queries: Array, *, penalty: Ridge = 1.0) -> Floats:
    """Fit a linear ridge classifier."""
    values = flat(train.values)
    if min(values.shape) > MAX_LINEAR_RANK:
        raise InputError(
            f"linear takes at most {MAX_LINEAR_RANK:,} values an image on this many images, not {values.shape[1]:,}",
            "shrink the images first, or use --probe kernel",
        )
    scaled = ridge.unit_spread(values)

    def features(rows: Array) -> Floats:
        """With a constant for the intercept, large enough that the ridge hardly holds it back."""
        return np.pad(scaled(flat(rows)), ((0, 0), (0, 1)), constant_values=4)

    if len(values) < values.shape[1]:
        known = features(values).astype(np.float64)
        targets = ridge.indicators(train.labels, train.classes)
        slopes = known.T @ ridge.solve(known @ known.T, targets, penalty / train.weights)
    else:
        system = ridge.normal_equations(lambda rows: features(values[rows]), train.labels, train.classes, train.weights)
        slopes = ridge.solve(*system, penalty)
    return gather(lambda rows: features(queries[rows]) @ floats(slopes), len(queries), ridge.ROWS_AT_ONCE)


@probe(takes_flat=True)
def kernel(train: Examples, queries: Array, *, penalty: Ridge = 0.01) -> Floats:
    """Fit ridge regression with an RBF kernel as wide as the mean squared distance."""
    values = flat(train.values)
    scaled = ridge.unit_spread(values)
    if len(values) <= EXACT_ROWS:
        centres = scaled(values)
        targets = ridge.indicators(train.labels, train.classes)
        mix = ridge.solve(ridge.rbf(centres, centres), targets, penalty / train.weights)
    else:
        centres = scaled(values[np.sort(generator(train.seed).choice(len(values), LANDMARKS, replace=False))])
        inner = ridge.rbf(centres, centres).astype(np.float64)
        gram, moments = ridge.normal_equations(
            lambda rows: ridge.rbf(scaled(values[rows]), centres).astype(np.float64),
            train.labels,
            train.classes,
            train.weights,
        )
        mix = ridge.solve(gram + penalty * inner, moments, 1e-4 * penalty + 1e-12 * gram.trace())
    return gather(lambda rows: ridge.rbf(scaled(flat(queries[rows])), centres) @ floats(mix), len(queries), 512)
