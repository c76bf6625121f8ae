"""Ridge regression onto class indicators: on the features themselves, or through an RBF kernel."""

from collections.abc import Callable

import numpy as np

from cvlesson.core.data import Array, Floats, Indices, floats
from cvlesson.core.parallel import slices, summed

ROWS_AT_ONCE = 1024


def rbf(left: Floats, right: Floats) -> Floats:
    """exp(−squared distance) of every pair; `unit_spread` first brings features to a fitting scale."""
    kernel = left @ right.T
    kernel *= 2
    kernel -= np.vecdot(left, left)[:, None]
    kernel -= np.vecdot(right, right)
    # The lower clip keeps clear of subnormal numbers, which make every later product slow.
    return np.exp(kernel.clip(-30, 0, out=kernel), out=kernel)


def unit_spread(train: Array) -> Callable[[Array], Floats]:
    """A map that centres features and makes the mean squared distance between training rows 1."""
    sample = train[:: len(train) // 4096 + 1]
    mean = floats(sample.mean(axis=0, dtype=np.float64))
    factor = np.float32((2 * sample.var(axis=0, dtype=np.float64).sum() or 1.0) ** -0.5)

    def apply(values: Array) -> Floats:
        centred = np.subtract(values, mean, dtype=np.float32)
        centred *= factor
        return centred

    return apply


def indicators(labels: Indices, classes: int) -> Floats:
    return floats(labels[:, None] == np.arange(classes))


def solve(gram: Array, targets: Array, ridge: float | Array) -> Array:
    """(gram + ridge on the diagonal)⁻¹ · targets. Overwrites `gram`."""
    from scipy.linalg import cho_factor, cho_solve

    gram[np.diag_indices(len(gram))] += ridge
    # The transpose of a symmetric matrix is itself, in the order that LAPACK can factor in place.
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets.astype(gram.dtype), check_finite=False)


def normal_equations(
    features: Callable[[slice], Floats], labels: Indices, classes: int, weights: Floats
) -> tuple[Array, Array]:
    """XᵀWX and XᵀWY, where `features` makes the rows of X a chunk at a time."""

    def products(rows: slice) -> tuple[Array, Array]:
        root = np.sqrt(weights[rows, None])
        weighted = features(rows) * root
        return weighted.T @ weighted, weighted.T @ (indicators(labels[rows], classes) * root)

    gram, moments = summed(products, slices(len(labels), 2 * ROWS_AT_ONCE))
    return gram, moments
