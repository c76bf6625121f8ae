"""Ridge regression onto class indicators: on the features themselves, or through an RBF kernel."""

from collections.abc import Callable

import numpy as np

from cvlesson.core.data import Array, Floats, Indices, floats
from cvlesson.core.parallel import slices, summed

ROWS_AT_ONCE = 1024
_BLOCK = 192


def rbf(left: Floats, right: Floats) -> Floats:
    """exp(−squared distance) of every pair; `unit_spread` first brings features to a fitting scale."""
    kernel = left @ right.T
    kernel *= 2
    kernel -= np.vecdot(left, left)[:, None]
    kernel -= np.vecdot(right, right)
    # The lower clip keeps clear of subnormal numbers, which make every later product slow.
    return np.exp(kernel.clip(-30, 0, out=kernel), out=kernel)


def unit_spread(train: Array, spread: float = 1.0) -> Callable[[Array], Floats]:
    """A map that centres features and makes the mean squared distance between training rows `spread`."""
    sample = train[:: len(train) // 2048 + 1]
    mean = floats(sample.mean(axis=0, dtype=np.float64))
    factor = np.float32((spread / (2 * sample.var(axis=0, dtype=np.float64).sum() or 1.0)) ** 0.5)

    def apply(values: Array) -> Floats:
        centred = np.subtract(values, mean, dtype=np.float32)
        centred *= factor
        return centred

    return apply


def indicators(labels: Indices, classes: int) -> Floats:
    return floats(labels[:, None] == np.arange(classes))


def solve(gram: Array, targets: Array, ridge: float | Array) -> Array:
    """(gram + ridge on the diagonal)⁻¹ · targets. Overwrites `gram`."""
    from scipy.linalg import cho_solve

    return cho_solve((_factor(gram, ridge).T, False), targets.astype(gram.dtype), check_finite=False)


def inverse_root(gram: Array, ridge: float | Array) -> Array:
    """The upper triangle R with R·Rᵀ = (gram + ridge on the diagonal)⁻¹. Overwrites `gram`."""
    lower = _factor(gram, ridge)
    root = np.zeros_like(lower)
    for block in slices(len(lower), _BLOCK):
        own, before = np.linalg.inv(np.tril(lower[block, block])).T, slice(block.start)
        root[block, block] = own
        for rows in slices(block.start, 4 * _BLOCK):  # in bands, which skip the triangle's zeros
            band = slice(rows.start, before.stop)
            root[rows, block] = -(root[rows, band] @ lower[block, band].T) @ own
    return root


def _factor(gram: Array, ridge: float | Array) -> Array:
    """Cholesky's factor, in the lower triangle. A large one goes by blocks, since SciPy would hold the GIL."""
    from scipy.linalg import cho_factor

    gram[np.diag_indices(len(gram))] += ridge
    if len(gram) <= 6 * _BLOCK:
        return cho_factor(gram.T, overwrite_a=True, check_finite=False)[0].T
    for block in slices(len(gram), _BLOCK):
        below, before = slice(block.start, None), slice(block.start)
        panel = gram[below, block] - gram[below, before] @ gram[block, before].T
        gram[below, block] = panel @ np.linalg.inv(np.linalg.cholesky(panel[: panel.shape[1]])).T
    return gram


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
