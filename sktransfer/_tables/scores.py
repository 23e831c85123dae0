"""Text and wide sparse matrices, each reduced to a ridge regression's predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Column
from .cross_fitting import MIN_DEVIATIONS, SERVED, CrossFit
from .fields import Field
from .folds import MIN_OBSERVATIONS
from .text import TermCounts, Vocabulary, learn_terms

# The ridge penalties that are tried in turn, for rows whose mean square length is 1.
_PENALTIES = 2.0 ** np.array([3, 2, 1, 0, -1, -3, -5, -8])
# A weaker penalty must remove this share of the error that is left.
_MIN_GAIN = 0.001
# A vocabulary is learned from this many distinct texts at most.
_MAX_TEXTS = 50_000
# A sparse cell is never clipped below this multiple of its column's typical size.
_MIN_LIMIT = 8.0


@dataclass
class Score(Field):
    """A weighted sum of many terms, which predicts one outcome."""


#: A score, and its value in each training row as learned without that row's fold.
Learned: TypeAlias = tuple[Score, Array]


@dataclass
class TextScore(Score, Record, tag="term_score"):
    """The weights of a text's terms, summed, over the root of its number of tokens.

    Attributes
    ----------
    vocabulary : Vocabulary
        The same for all the scores of a column.
    weights : ndarray of shape (n_terms,)
    """

    vocabulary: Vocabulary
    weights: Array

    def read(self, column: Column) -> Array:
        counts = column.cached(
            "terms", lambda: self.vocabulary.count(column.factorized[0])
        )
        return column.spread((counts @ self.weights[:, None])[:, 0])

    def describe(self) -> str:
        return "text"


@dataclass
class SparseScore(Score, Record, tag="sparse_score"):
    """A weighted sum of a sparse matrix's columns, each clipped and divided by its limit.

    Attributes
    ----------
    terms : ndarray of shape (n_terms,)
        The columns.
    weights, limits : ndarray of shape (n_terms,)
    shares : ndarray of shape (n_terms,)
        Each column's share of the score's variance.
    """

    terms: Array
    weights: Array
    limits: Array
    shares: Array

    def read(self, column: Column) -> Array:
        matrix = column.cached(
            "terms", lambda: _scaled(column.numbers[:, self.terms], self.limits)
        )
        return matrix @ self.weights

    def describe(self) -> str:
        return "term of a weighted sum"


def _scaled(matrix: Any, limits: Array) -> Any:
    """Divide a sparse matrix's columns by their limits, in place. NaN becomes 0."""
    bounds = limits[matrix.indices]
    matrix.data = np.nan_to_num(np.clip(matrix.data, -bounds, bounds) / bounds)
    return matrix


@dataclass
class Design:
    """A regression's matrix, by its products. Each takes and returns a matrix.

    Attributes
    ----------
    product, transposed_product : callable
    squares : ndarray of shape (n_terms,)
        About each column's mean square, in the precision that `ridge` is to work in.
    scales : ndarray of shape (n_terms,)
        A term's weight is penalised in units of its scale.
    """

    product: Callable[[Array], Array]
    transposed_product: Callable[[Array], Array]
    squares: Array
    scales: Array

    @classmethod
    def of_text(cls, counts: TermCounts, scales: Array) -> "Design":
        """Return the matrix of some texts' terms."""
        means = counts.row_scales / len(counts.row_scales)
        squares = counts.transposed_product(means)[:, 0]
        return cls(counts.__matmul__, counts.transposed_product, squares, scales)


def ridge(
    design: Design,
    sums: Array,
    counts: Array,
    penalty: float,
    start: Array | None = None,
    n_steps: int = 12,
    tolerance: float = 1e-6,
) -> Array:
    """Return the weights w of a ridge regression for each column of `sums` and `counts`.

    With an intercept b, they minimise sum(counts * (X w + b - sums / counts)^2) plus
    penalty * |w / scales|^2 times the mean square length of a row of X * scales. This
    takes a few steps of preconditioned conjugate gradients, which stop once the squared
    gradient is `tolerance` times that at w = 0.
    """
    sums, counts, squares, scales = (
        values.astype(design.squares.dtype)
        for values in (sums, counts, design.squares[:, None], design.scales[:, None])
    )
    totals = counts.sum(axis=0) + 1e-30
    penalties = float(penalty) * np.sum(squares * scales**2) / scales**2
    diagonal = squares * totals + penalties

    def gradient(errors: Array) -> Array:
        return design.transposed_product(errors - counts * errors.sum(axis=0) / totals)

    def curvature(weights: Array) -> Array:
        return gradient(counts * design.product(weights)) + penalties * weights

    residual = gradient(sums)
    enough = tolerance * np.vdot(residual, residual / diagonal)
    weights = np.zeros_like(residual)
    if start is not None:
        weights, residual = start.copy(), residual - curvature(start)
    direction, before = np.zeros_like(residual), np.ones_like(totals)
    for _ in range(n_steps):
        step = residual / diagonal
        size = np.einsum("ij,ij->j", step, residual) + 1e-30
        if size.sum() < enough:
            break
        direction, before = step + size / before * direction, size
        image = curvature(direction)
        length = size / (np.einsum("ij,ij->j", direction, image) + 1e-30)
        weights += length * direction
        residual -= length * image
    return weights


def _useful_weights(
    fit: CrossFit, design: Design, codes: Array, n_codes: int, visible: Any = True
) -> Iterator[tuple[Array, Array]]:
    """Yield weights and out-of-fold scores for each outcome that they predict.

    `codes` has each row's row of the design, or -1. The first outcome that is predicted
    chooses the penalty for the others.
    """
    counts, penalties = fit.fold_sums(codes, n_codes), _PENALTIES
    sizes = counts.T @ fit.visible.T * visible
    for outcome in fit.outcomes:
        sums = fit.centered_sums(codes, outcome, counts)
        seen_sums, weights, best = sums.T @ fit.visible.T * visible, None, -1.0
        for penalty in penalties:
            weights = ridge(design, seen_sums, sizes, penalty, weights)
            scores = design.product(weights)
            means = (sizes * scores).sum(axis=0) / (sizes.sum(axis=0) + 1e-30)
            share, deviations = fit.merit((scores - means).T, sums, counts)
            if share < best + _MIN_GAIN * (1 - best):
                break
            best, served = share, weights[:, SERVED].astype(float)
            kept = penalty, deviations, scores - means + means[SERVED]
        penalty, deviations, scores = kept
        if deviations > MIN_DEVIATIONS:
            penalties = np.array([penalty])
            yield served, np.where(codes < 0, np.nan, scores[codes, fit.folds])


def _observations(fit: CrossFit, n_rows: int) -> Array:
    """Return 1 for each of a table's rows that is in the sample, and 0 for the others."""
    return np.bincount(fit.rows, minlength=n_rows).clip(max=1).astype(float)


def text_scores(
    fit: CrossFit, source: int, column: Column, visible: Array
) -> list[Learned]:
    """Return the scores of a text column. `visible` is by distinct text and by view."""
    texts, codes = column.factorized
    sizes = np.bincount(codes + 1, _observations(fit, len(codes)), len(texts) + 1)[1:]
    used = column.in_hash_order(sizes)
    commonest = np.sort(np.argsort(-sizes[used], kind="stable")[:_MAX_TEXTS])
    vocabulary, counts, scales = learn_terms(column, used[commonest], sizes)
    if not len(scales):
        return []
    if len(used) > _MAX_TEXTS:
        counts = vocabulary.count([texts[k] for k in used.tolist()])
    places = np.full(len(texts) + 1, -1)
    places[used] = np.arange(len(used))
    if len(used) == len(texts):  # Reading the training table need not count them again.
        rows = places[:-1]
        own = TermCounts(counts.phrases[rows], counts.words[rows], counts.grams)
        column.cached("terms", lambda: own)
    design = Design.of_text(counts, scales)
    found = _useful_weights(
        fit, design, places[codes[fit.rows]], len(used), visible[used]
    )
    return [(TextScore(source, vocabulary, w), unseen) for w, unseen in found]


def sparse_scores(fit: CrossFit, column: Column, left_out: Any) -> list[Learned]:
    """Return the scores of a sparse matrix, without some of its columns."""
    filled = (abs(column.numbers) > 0).astype(float)
    is_common = _observations(fit, filled.shape[0]) @ filled >= MIN_OBSERVATIONS
    if not len(terms := np.setdiff1d(np.flatnonzero(is_common), left_out)):
        return []
    matrix = column.numbers[fit.rows][:, terms]
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    logs = np.log(abs(matrix.data))
    typical = np.bincount(matrix.indices, logs) / np.bincount(matrix.indices)
    # Only a wild cell is clipped: on a log scale, twice as far out as one in a hundred.
    reach = 2 * np.quantile(logs - typical[matrix.indices], 0.99)
    limits = np.exp(typical) * max(np.exp(reach), _MIN_LIMIT)
    matrix = _scaled(matrix, limits)
    squares = fit.weights @ matrix.power(2) / fit.weights.sum()
    design = Design(matrix.dot, matrix.T.dot, squares, np.ones(len(terms)))
    scores: list[Learned] = []
    n_rows = len(fit.rows)
    for weights, unseen in _useful_weights(fit, design, np.arange(n_rows), n_rows):
        shares = squares * weights**2
        score = SparseScore(WHOLE, terms, weights, limits, shares / shares.sum())
        scores.append((score, unseen))
    return scores
