"""scikit-learn's protocol for a transformer that is fitted already, without depending on scikit-learn."""

import math
from importlib import import_module
from typing import Any, Self

import numpy as np

from cvlesson.utils.arrays import Array, Images
from cvlesson.utils.errors import unknown

_CONTAINERS = ("default", "pandas", "polars")


class FrozenTransformer:
    shape: tuple[int, ...]  # of one image
    _container = "default"

    def transform(self, images: Any) -> Images:
        raise NotImplementedError

    def fit(self, X: object = None, y: object = None) -> Self:
        """Changes nothing: it exists only fitted."""
        return self

    def fit_transform(self, X: Any, y: object = None) -> Images:
        return self.transform(X)

    @property
    def n_features_in_(self) -> int:
        return math.prod(self.shape)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        return _names(np.size(self.transform(np.zeros((1, *self.shape), np.uint8))))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def set_params(self, **params: Any) -> Self:
        if params:
            raise unknown("parameter", next(iter(params)), ["none: a recipe is fitted already"])
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Has flat rows come as a pandas or Polars data frame."""
        if transform not in (None, *_CONTAINERS):
            raise unknown("output", str(transform), _CONTAINERS)
        self._container = transform or self._container
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.preprocessing import FunctionTransformer

        return FunctionTransformer().__sklearn_tags__()

    def _as_output(self, rows: Array) -> Any:
        if self._container == "default":
            return rows
        return import_module(self._container).DataFrame(dict(zip(_names(rows.shape[1]), rows.T, strict=True)))


def _names(count: int) -> Array:
    return np.array([f"recipe{index}" for index in range(count)], object)
