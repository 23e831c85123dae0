"""Text and wide sparse matrices, each reduced to a ridge regression's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Column
from .cross_fitting import MIN_DEVIATIONS, SERVED, CrossFit
from .fields import Field
from .text import learn_terms, term_factors

# The ridge penalty, for rows of length 1, and the steps of conjugate gradients.
_PENALTY, _N_STEPS = 1.0, 12


@dataclass
class Score(Field):
    """A weighted sum of terms, which predicts one outcome.

    Attributes
    ----------
    terms : ndarray of shape (n_terms,)
    weights : ndarray of shape (n_terms,)
    """

    terms: Array
    weights: Array

    def _design(self, column: Column) -> tuple[list[Any], Array]:
        """Return the factors of a matrix of terms, and each cell's row in it, or -1."""
        raise NotImplementedError

    def read(self, column: Column) -> Array:
        factors, codes = column.cached("design", lambda: self._design(column))
        return np.append(_product(factors, self.weights), np.nan)[codes]


#: A score, and its value in each training row as learned without that row's fold.
Learned: TypeAlias = tuple[Score, Array]


@dataclass
class TextScore(Score, Record, tag="text_score"):
    """A score of a text's words and character n-grams."""

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: k for k, term in enumerate(self.terms.tolist())}

    def _design(self, column: Column) -> tuple[list[Any], Array]:
        values, codes = column.factorized
        return term_factors(list(map(str, values)), self._places), codes

    def describe(self) -> str:
        return "text"


@dataclass
class SparseScore(Score, Record, tag="sparse_score"):
    """A score of a whole sparse matrix, whose columns are the terms.

    Attributes
    ----------
    limits : ndarray of shape (n_terms,)
        The size at which each column's values are clipped.
    shares : ndarray of shape (n_terms,)
        Each column's share of the score's variance.
    """

    limits: Array
    shares: Array

    def _design(self, column: Column) -> tuple[list[Any], Array]:
        matrix = _scaled(column.numbers[:, self.terms], self.limits)
        return [matrix], np.arange(matrix.shape[0])

    def describe(self) -> str:
        return "term of a weighted sum"


def _scaled(matrix: Any, limits: Array) -> Any:
    """Divide a sparse matrix's columns by their limits, in place. NaN becomes 0."""
    bounds = limits[matrix.indices]
    matrix.data = np.nan_to_num(np.clip(matrix.data, -bounds, bounds) / bounds)
    return matrix


def _product(factors: list[Any], values: Array) -> Array:
    return reduce(lambda found, factor: factor @ found, reversed(factors), values)


def ridge(factors: list[Any], sums: Array, counts: Array, penalty: float) -> Array:
    """Minimise sum(counts * (X w - sums / counts)^2) + penalty |w|^2 for each column.

    X is the product of the factors. This takes a few steps of conjugate gradients.
    """
    transposed = [factor.T for factor in reversed(factors)]
    diagonal = _product([factor.power(2) for factor in transposed], counts) + penalty
    residual = _product(transposed, sums)
    weights, direction, before = np.zeros_like(residual), 0.0, 1.0
    for _ in range(_N_STEPS):
        step = residual / diagonal
        size = np.einsum("ij,ij->j", step, residual) + 1e-30
        direction, before = step + size / before * direction, size
        image = _product(transposed, counts * _product(factors, direction))
        image += penalty * direction
        length = size / (np.einsum("ij,ij->j", direction, image) + 1e-30)
        weights += length * direction
        residual -= length * image
    return weights


def _useful_weights(
    fit: CrossFit, factors: list[Any], codes: Array, penalty: float, visible: Any = True
) -> Iterator[tuple[Array, Array]]:
    """Yield weights and out-of-fold scores for each outcome that they predict.

    A code of -1 is left out.
    """
    counts = fit.fold_sums(codes, factors[0].shape[0])
    sizes = counts.T @ fit.visible.T * visible
    for outcome in fit.outcomes:
        sums = fit.centered_sums(codes, outcome, counts)
        weights = ridge(factors, sums.T @ fit.visible.T * visible, sizes, penalty)
        scores = _product(factors, weights)
        if fit.merit(scores.T, sums, counts)[1] > MIN_DEVIATIONS:
            unseen = np.where(codes < 0, np.nan, scores[codes, fit.folds])
            yield weights[:, SERVED].copy(), unseen


def text_scores(
    fit: CrossFit, source: int, column: Column, visible: Array
) -> list[Learned]:
    """Return the scores of a text column. `visible` is by distinct text and by view."""
    texts, codes = column.factorized
    counts = np.bincount(codes[fit.rows] + 1, minlength=len(texts) + 1)[1:]
    terms, factors = learn_terms(texts, counts)
    column.cached("design", lambda: (factors, codes))
    found, names = (
        _useful_weights(fit, factors, codes[fit.rows], _PENALTY, visible),
        np.array(terms),
    )
    return [(TextScore(source, names, weights), unseen) for weights, unseen in found]


def sparse_scores(fit: CrossFit, column: Column, left_out: Array) -> list[Learned]:
    """Return the scores of a sparse matrix, without some of its columns."""
    matrix = column.numbers[fit.rows]
    matrix.data[np.isnan(matrix.data)] = 0
    terms = np.setdiff1d(matrix.indices[matrix.data != 0], left_out)
    if not len(terms):
        return []
    matrix = matrix[:, terms]
    # Each column in its own unit, in which a wild cell does not squash the others.
    logs = np.bincount(matrix.indices, np.log(abs(matrix.data) + (matrix.data == 0)))
    limits = 8 * np.exp(logs / np.bincount(matrix.indices, matrix.data != 0))
    matrix = _scaled(matrix, limits)
    squares = fit.weights @ matrix.power(2)
    penalty = _PENALTY * squares.sum() / fit.weights.sum()
    scores: list[Learned] = []
    codes = np.arange(len(fit.rows))
    for weights, unseen in _useful_weights(fit, [matrix], codes, penalty):
        shares = squares * weights**2
        score = SparseScore(WHOLE, terms, weights, limits, shares / shares.sum())
        scores.append((score, unseen))
    return scores
