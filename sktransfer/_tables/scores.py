"""Text and wide sparse matrices, each reduced to a ridge regression's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from .._runtime.storage import Record
from .._runtime.typing import Array
from .columns import WHOLE, Column
from .cross_fitting import MIN_DEVIATIONS, SERVED, CrossFit
from .fields import Field
from .folds import MIN_OBSERVATIONS
from .text import TermCounts, Vocabulary, learn_terms

# The ridge penalties that are tried in turn, for rows whose mean square length is 1.
_PENALTIES = 2.0 ** np.array([3, 2, 1, 0, -1, -3, -5, -8])
# With more rows than this each try is costly, so only every third is made.
_MANY_ROWS = 30_000
# Each is solved roughly, from the solution of the one before.
_SOLVER = {"maxiter": 12, "rtol": 0.01}
# A weaker penalty must remove this share of the error that is left.
_MIN_GAIN = 0.001
# A vocabulary is learned from this many distinct texts at most.
_MAX_TEXTS = 30_000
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
        count = partial(self.vocabulary.count, column.factorized[0])
        return column.spread(column.cached("terms", count) @ self.weights)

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
        scaled = partial(_scaled, column.numbers, self.terms, self.limits)
        return column.cached("terms", scaled) @ self.weights

    def describe(self) -> str:
        return "term of a weighted sum"


def _scaled(matrix: Any, terms: Any, limits: Array) -> Any:
    """Return some columns of a sparse matrix over their limits. NaN becomes 0."""
    matrix = matrix[:, terms]
    bounds = limits[matrix.indices]
    matrix.data = np.nan_to_num(np.clip(matrix.data, -bounds, bounds) / bounds)
    return matrix


class Design(NamedTuple):
    """A regression's matrix, each column's mean square, and the unit of its weight.

    `ridge` works in the precision of the squares.
    """

    matrix: Any
    squares: Array
    scales: Array


def ridge(
    design: Design, sums: Array, counts: Array, penalty: float, **options: Any
) -> Array:
    """Return the weights w of a ridge regression for each column of `sums` and `counts`.

    With an intercept b, they minimise sum(counts * (X w + b - sums / counts)^2) plus
    penalty * |w / scales|^2 times the mean square length of a row of X * scales.
    `options` are for SciPy's conjugate gradients, which solve all the columns at once.
    """
    X, dtype = design.matrix, design.squares.dtype
    squares, scales = design.squares[:, None], design.scales.astype(dtype)[:, None]
    sums, counts = sums.astype(dtype), counts.astype(dtype)
    totals = counts.sum(axis=0) + 1e-30
    penalties = float(penalty) * np.sum(squares * scales**2) / scales**2
    diagonal = squares * totals + penalties

    def gradient(errors: Array) -> Array:
        return X.T @ (errors - counts * errors.sum(axis=0) / totals)

    def curvature(flat: Array) -> Array:
        weights = flat.reshape(diagonal.shape)
        return (gradient(counts * (X @ weights)) + penalties * weights).ravel()

    operator = partial(LinearOperator, (diagonal.size, diagonal.size), dtype=dtype)
    jacobi = operator(lambda flat: flat / diagonal.ravel())
    weights = cg(operator(curvature), gradient(sums).ravel(), M=jacobi, **options)[0]
    return weights.reshape(diagonal.shape)


def _useful_weights(
    fit: CrossFit, design: Design, codes: Array, visible: Any = True
) -> Iterator[tuple[Array, Array]]:
    """Yield weights and out-of-fold scores for each outcome that they predict.

    `codes` has each row's row of the design, or -1. The first outcome that is predicted
    chooses the penalty for the others.
    """
    counts = fit.fold_sums(codes, n_rows := design.matrix.shape[0])
    penalties = _PENALTIES[2::3] if n_rows > _MANY_ROWS else _PENALTIES
    sizes = counts.T @ fit.visible.T * visible
    for outcome in fit.outcomes:
        sums = fit.centered_sums(codes, outcome, counts)
        seen_sums, start, best = sums.T @ fit.visible.T * visible, None, -1.0
        for penalty in penalties:
            weights = ridge(design, seen_sums, sizes, penalty, x0=start, **_SOLVER)
            scores, start = design.matrix @ weights, weights.ravel()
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
    design = Design(counts, counts.squares, scales)
    found = _useful_weights(fit, design, places[codes[fit.rows]], visible[used])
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
    matrix = _scaled(matrix, slice(None), limits)
    squares = fit.weights @ matrix.power(2) / fit.weights.sum()
    design = Design(matrix, squares, np.ones(len(terms)))
    scores: list[Learned] = []
    for weights, unseen in _useful_weights(fit, design, np.arange(len(fit.rows))):
        shares = squares * weights**2
        score = SparseScore(WHOLE, terms, weights, limits, shares / shares.sum())
        scores.append((score, unseen))
    return scores
