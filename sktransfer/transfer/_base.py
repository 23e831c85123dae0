"""The interface of a transfer function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._runtime.typing import Array, Pass


def fill_missing(X: Array, stand_ins: Array) -> Array:
    """Put in place of each NaN the mean of its feature's stand-ins."""
    return np.where(np.isnan(X), stand_ins.mean(axis=1).astype(X.dtype), X)


class Rows(NamedTuple):
    """A block of rows, and the same with any NaN filled in, in one dtype."""

    X: Array
    filled: Array
    stand_ins: Array

    @classmethod
    def of(cls, X: Array, stand_ins: Array) -> "Rows":
        """Lay the rows out feature by feature, as the kernels read them."""
        X, stand_ins = np.asfortranarray(X), np.ascontiguousarray(stand_ins, X.dtype)
        has_missing = np.isnan(X).any()
        return cls(X, fill_missing(X, stand_ins) if has_missing else X, stand_ins)


def per_feature_graph(formula: Callable[[Array], Array], rows: Rows) -> Array:
    """Return a formula of x, of shape (n_features, n_units, n_rows), for a `_graph`.

    Where x is missing, that is the formula's mean over the feature's stand-ins.
    """
    absent = formula(rows.stand_ins[:, None]).mean(axis=2, keepdims=True)
    return np.where(np.isnan(rows.X)[:, None], absent, formula(rows.filled[:, None]))


class Prior(NamedTuple):
    """Factors on the rate, the penalty and its anchor, per parameter or for all."""

    rate: Array | float = 1.0
    stiffness: Array | float = 1.0
    anchor: Array | float = 1.0


class Units(ABC):
    """What a network asks of a group of hidden units."""

    local: ClassVar[bool] = True
    # A transfer's layer may have large weights that cancel, which need double precision.
    _graph_dtype: ClassVar[type] = float

    @property
    def _is_compiled(self) -> bool:
        """Whether a method `_compose` states the units as a program's operations."""
        return False

    @abstractmethod
    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        """Return the shape of the parameters."""

    @abstractmethod
    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        """Return the outputs, of shape (n_rows, n_units), and their vjp."""

    def _graph(self, params: Array, rows: Rows) -> Array:
        """State the outputs in plain NumPy, which `export` records as an ONNX graph.

        Here the rows are the last axis: the features are (n_features, n_rows), and the
        outputs (n_units, n_rows).
        """
        raise NotImplementedError

    def _prior(self, shape: tuple[int, ...], stand_ins: Array) -> Prior:
        return Prior()

    def _monotone(
        self, params: Array, signs: Array, directions: Array
    ) -> tuple["Units", Array]:
        """Make each unit move one way with the features that have a direction.

        Fill in the `signs` that the parameters must keep. Return the units, and for each
        1 if it goes with the directions, -1 if against them, or 0 if it reads none.
        """
        raise ValueError(
            f"monotonic_cst cannot hold {self!r} monotone. Use transfer='auto', or a "
            "sigmoid of a weighted sum, such as 'logistic' or 'tanh'."
        )


class Transfer(BaseEstimator, Units):
    """The function that each hidden unit computes.

    A transfer holds options, which are scikit-learn parameters, and no trained
    state. A layer's parameters are an array with one row per unit, and a row moves
    only its own unit's output. Features arrive standardised. Training steps are of
    one size for all parameters, so keep them near 1, and positive ones as logarithms.

    A subclass writes `n_params`, `initialize` and `forward`, and can be tested with
    :func:`check_transfer`.

    Attributes
    ----------
    name : str
        What the estimators' `transfer` parameter calls a built-in function.
    equation : str
        Its number in Duch and Jankowski's paper.
    local : bool
        Whether a unit vanishes far from its centre, in every direction.
    separable : bool
        Whether a unit is a product of one factor per feature.
    """

    name: ClassVar[str] = ""
    equation: ClassVar[str] = ""
    local: ClassVar[bool] = False
    separable: ClassVar[bool] = False
    # The time per parameter, over the biradial function's. It sets a network's "auto" size.
    _cost: ClassVar[float] = 1.0

    @abstractmethod
    def n_params(self, n_features: int) -> int:
        """Return the number of parameters of one unit."""

    @abstractmethod
    def initialize(
        self, centers: Array, X: Array, coverage: float, rng: np.random.Generator
    ) -> Array:
        """Return starting parameters.

        Parameters
        ----------
        centers : ndarray of shape (n_units, n_features)
            Where the units should be, from k-means.
        X : ndarray of shape (n_rows, n_features)
            A sample of the training rows, without NaN.
        coverage : float
            The mean output over the rows, as a share of its peak, that suits a local
            unit. It is a hint, which a function may ignore.
        rng : numpy.random.Generator

        Returns
        -------
        params : ndarray of shape (n_units, n_params)
        """

    @abstractmethod
    def forward(self, params: Array, X: Array) -> Pass:
        """Evaluate the units on a block of rows.

        Parameters
        ----------
        params : ndarray of shape (n_units, n_params)
        X : ndarray of shape (n_rows, n_features)
            Without NaN, and of the same dtype, float32 or float64.

        Returns
        -------
        outputs : ndarray of shape (n_rows, n_units)
        vjp : callable
            ``vjp(weights)`` is the gradient of ``(weights * outputs).sum()``, with
            the shape of `params`.
        """

    def marginalize(self, params: Array, X: Array, stand_ins: Array) -> Pass:
        """Do `forward` on rows with NaN.

        `stand_ins`, of shape (n_features, n_values), are equally likely values of
        each feature. By default their mean takes the place of a NaN.
        """
        return self.forward(params, fill_missing(X, stand_ins))

    def surrogates(self) -> list["Transfer"]:
        """Return ever steeper smooth stand-ins, if this function has no gradient."""
        return []

    def check_options(self) -> None:
        """Raise ValueError if an option is out of range."""

    def _in_network(self) -> "Transfer":
        """Return the units that a BiradialRBF network makes of this function."""
        return self

    def _layer_shape(self, n_units: int, n_features: int) -> tuple[int, ...]:
        return n_units, self.n_params(n_features)

    def _evaluate(self, params: Array, rows: Rows) -> Pass:
        if rows.filled is rows.X:
            return self.forward(params, rows.X)
        return self.marginalize(params, rows.X, rows.stand_ins)
