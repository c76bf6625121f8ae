"""Ridge regression onto class indicators: on the features themselves, or through an RBF kernel."""

from collections.abc import Callable

import numpy as np

from cvlesson.core.data import Array, Floats, Indices, floats
from cvlesson.core.parallel import rows_per_chunk, slices, spread, summed

ROWS_AT_ONCE = 1024
_BLOCK = 192


def rbf(left: Floats, right: Floats) -> Floats:
    """exp(−squared distance) of every pair; `unit_spread` first brings features to a fitting scale."""
    return _exponentiate(left @ right.T, np.vecdot(left, left), np.vecdot(right, right))


def lower_rbf(rows: Floats) -> Floats:
    """The lower triangle of `rbf(rows, rows)`, which is all that the solvers read."""
    gram, lengths = np.zeros((len(rows), len(rows)), np.float32), np.vecdot(rows, rows)

    def fill(band: slice) -> None:
        products = np.matmul(rows[band], rows[: band.stop].T, out=gram[band, : band.stop])
        _exponentiate(products, lengths[band], lengths[: band.stop])

    spread(fill, slices(len(rows), 2 * _BLOCK)[::-1])
    return gram


def _exponentiate(products: Floats, left_lengths: Floats, right_lengths: Floats) -> Floats:
    for rows in slices(len(products), rows_per_chunk(products, 1 << 18)):
        chunk = products[rows]
        chunk *= 2
        chunk -= left_lengths[rows, None]
        chunk -= right_lengths
        # The lower clip keeps clear of subnormal numbers, which make every later product slow.
        np.exp(chunk.clip(-30, 0, out=chunk), out=chunk)
    return products


def unit_spread(train: Array, distance: float = 1.0) -> Callable[[Array], Floats]:
    """A map that centres features and makes the mean squared distance between training rows `distance`."""
    sample = train[:: len(train) // 2048 + 1]
    mean = floats(sample.mean(axis=0, dtype=np.float64))
    variance = sample.var(axis=0, dtype=np.float64).sum()
    varies = variance > 1e-12 * np.square(mean, dtype=np.float64).sum()  # by more than rounding
    factor = np.float32((distance / (2 * variance)) ** 0.5 if varies else 0)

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
    root, blocks = np.zeros_like(lower), slices(len(lower), _BLOCK)
    for block in blocks:
        root[block, block] = np.linalg.inv(np.tril(lower[block, block])).T

    def fill(number: int) -> None:
        rows = blocks[number]
        for block in blocks[number + 1 :]:
            between = slice(rows.start, block.start)
            root[rows, block] = -(root[rows, between] @ lower[block, between].T) @ root[block, block]

    spread(fill, range(len(blocks)))
    return root


def _factor(gram: Array, ridge: float | Array) -> Array:
    """Cholesky's factor, in the lower triangle. A large one goes by blocks, since SciPy would hold the GIL."""
    from scipy.linalg import cho_factor

    gram[np.diag_indices(len(gram))] += ridge
    if len(gram) <= 6 * _BLOCK:
        return cho_factor(gram.T, overwrite_a=True, check_finite=False)[0].T

    def eliminate(block: slice) -> None:
        done = gram[block, : block.start]
        gram[block, block] = np.linalg.cholesky(gram[block, block] - done @ done.T)
        inverse = np.linalg.inv(gram[block, block]).T

        def update(rows: slice) -> None:
            below = gram[block.stop :][rows]
            below[:, block] = (below[:, block] - below[:, : block.start] @ done.T) @ inverse

        spread(update, slices(len(gram) - block.stop, ROWS_AT_ONCE))

    for block in slices(len(gram), _BLOCK):
        eliminate(block)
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
