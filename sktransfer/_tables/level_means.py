"""Categories of many levels, which are also read by each level's mean target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.storage import Record
from .._runtime.typing import Array
from .encoder import Encoder, encode_rows
from .fields import Number
from .kinds import FEW_LEVELS
from .sample import Sample
from .schema import Schema

# A level's mean is shrunk as if it had this many more rows, all average ones.
_PRIOR_ROWS = 2.0
_N_FOLDS = 10
# Means are used if they predict the other folds by this many deviations above chance.
_MIN_DEVIATIONS = 2.0
# This share of the training rows see their level as an unseen one. Otherwise a network
# that finds all it needs in, say, a customer's ID would know nothing of new customers.
_HIDDEN_SHARE = 0.15
# Means are taken of this many outputs, or of this many of the commonest classes.
_MAX_OUTCOMES = 16


@dataclass
class MeansEncoder(Record, tag="means_encoder"):
    """An `Encoder` of the cells and of further columns, which hold their levels' means.

    Attributes
    ----------
    inner : Encoder
    sources : ndarray of int
        For each column that `inner` reads, the table's column behind it.
    means : list of ndarray
        For each further column, a value per level, and last one for a missing cell.
    """

    inner: Encoder
    sources: Array
    means: list[Array]

    @cached_property
    def columns(self) -> Array:
        """Each feature's column of the table."""
        return self.inner.columns

    @property
    def stand_ins(self) -> Array:
        """As for `Encoder`."""
        return self.inner.stand_ins

    def transform(self, cells: Array) -> Array:
        """Return the float64 features of a block of rows."""
        codes = _codes(cells[:, self.sources[cells.shape[1] :]])
        added = [means[code] for means, code in zip(self.means, codes.T, strict=True)]
        return self.inner.transform(np.column_stack([cells, *added]))


def _codes(cells: Array) -> Array:
    return np.nan_to_num(cells, nan=-1).astype(int)


def _outcomes(y: Array, weights: Array) -> Array:
    """Return a centred row for each output, or for each class but the commonest."""
    if y.dtype.kind == "f":
        values = y.reshape(len(y), -1).T[:_MAX_OUTCOMES]
        values = values / np.maximum(abs(values).max(axis=1, keepdims=True), 1e-300)
    else:
        classes = np.argsort(-np.bincount(y, weights), kind="stable")
        values = classes[1 : _MAX_OUTCOMES + 1, None] == y
    return values - np.dot(values, weights / weights.sum())[:, None]


def _fold_means(
    codes: Array, n_levels: int, outcome: Array, weights: Array, folds: Array
) -> Array:
    """Return the levels' means without each fold in turn, and last with all the rows."""
    sums = np.zeros((2, _N_FOLDS + 1, n_levels + 1))
    for part, values in zip(sums, (weights * outcome, weights), strict=True):
        np.add.at(part, (folds, codes), values)
    totals, counts = sums.sum(axis=1, keepdims=True) - sums
    totals[:, -1] = 0  # An unseen level is an average one.
    return totals / (counts + _PRIOR_ROWS)


def _useful_means(
    codes: Array, n_levels: int, y: Array, sample: Sample, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield the levels' means of each outcome that they predict, and each row's mean.

    A row gets the mean of the other folds. With its own target in it, a network would
    trust it too much.
    """
    folds = rng.integers(_N_FOLDS, size=len(codes))[sample.groups]
    for outcome in _outcomes(y, sample.weights):
        table = _fold_means(codes, n_levels, outcome, sample.weights, folds)
        by_row = table[folds, codes]
        agreement = sample.weights * outcome * by_row
        if agreement.sum() > _MIN_DEVIATIONS * np.linalg.norm(agreement):
            yield table[-1].copy(), by_row


def fit_and_encode(
    schema: Schema, cells: Array, y: Array, sample: Sample, **options: Any
) -> tuple[Encoder | MeansEncoder, Array]:
    """Return an encoder, with `Encoder.fit`'s options, and the sample's features."""
    rows, rng = sample.rows, np.random.default_rng(0)
    found = [
        (j, *pair)
        for j, levels in enumerate(schema.levels)
        if levels and len(levels) > FEW_LEVELS
        for pair in _useful_means(
            _codes(cells[rows, j]), len(levels), y[rows], sample, rng
        )
    ]
    if not found:
        encoder = Encoder.fit(schema, cells, sample, **options)
        return encoder, encode_rows(encoder, cells, rows)
    columns, means, by_row = zip(*found, strict=True)
    sources = np.r_[: cells.shape[1], columns]
    widened = np.pad(cells, [(0, 0), (0, len(columns))])
    widened[rows, cells.shape[1] :] = np.transpose(by_row)
    for j in np.unique(columns):
        hidden = rows[rng.random(len(rows)) < _HIDDEN_SHARE]
        widened[np.ix_(hidden, sources == j)] = 0
        widened[hidden, j] = np.nan
    schema = replace(
        schema, fields=schema.fields + [Number(schema.sources[j]) for j in columns]
    )
    inner = Encoder.fit(schema, widened, sample, **options)
    return MeansEncoder(inner, sources, list(means)), encode_rows(inner, widened, rows)
