"""What a rule set predicts, and what its tallies say about each rule."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from .._runtime.typing import Array
from .._tables.sample import refine_groups
from .._training.losses import LOG_LINK_LOSSES
from ._format import Content, Tally

# Sums of short decimals are rounded to this many digits, so that equal ones are equal.
TIE_DIGITS = 6


@dataclass
class Counts:
    """The training rows of each rule, and last of the default; in a sum that has all rows.

    Attributes
    ----------
    rows, weights : ndarray of shape (n_rules + 1,)
        The rows are NaN if they were not counted.
    sums : ndarray of shape (n_rules + 1, n_classes or n_outputs)
        The weight of each class, or each output's weighted sum.
    agreeing : float
        In a list, the weight of the rows whose label is the network's.
    overall : ndarray of shape (n_classes or n_outputs,)
        Each class's share, or each output's mean, among all the rows.
    """

    rows: Array
    weights: Array
    sums: Array
    agreeing: float
    overall: Array

    @classmethod
    def of(cls, content: Content) -> "Counts":
        """Add up the tallies."""
        shape = (
            len(content.premises) + 1,
            len(content.classes or content.never_negative),
        )
        (rows, weights), sums, agreeing = np.zeros((2, shape[0])), np.zeros(shape), 0.0
        for tally in content.tallies:
            k = (tally.hits + "1").index("1")
            rows[k] += tally.rows or np.nan
            weights[k] += tally.weight
            if content.classes:
                sums[k, tally.label] += tally.weight
            else:
                sums[k] += tally.sums
            if content.labels and content.labels[k] == tally.network_label:
                agreeing += tally.weight
        everyone = slice(0 if content.form == "list" else -1, None)
        overall = sums[everyone].sum(axis=0) / weights[everyone].sum()
        return cls(rows, weights, sums, agreeing, overall)

    @property
    def rare_class(self) -> int:
        """Of two classes, the one whose rate is reported: the rarer, or else the second."""
        return int(self.overall[1] <= self.overall[0] + 1e-9)


def tally_rows(
    content: Content, hits: Array, y: Array, network_labels: Array, weights: Array
) -> list[Tally]:
    """Return the tallies of some rows. `y` has indices of classes, or a column per output."""
    labels = y if content.classes else np.zeros(len(y), int)

    def by_kind(rows: Array, kinds: Array, marks: Array | None = None) -> list[Tally]:
        groups = refine_groups(np.zeros(len(rows), np.int64), kinds)
        _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
        outputs: Any = [] if content.classes else y[rows].T
        totals = [np.bincount(groups, weights[rows] * v) for v in (1, *outputs)]
        return [
            Tally(
                "".join(
                    "01"[hit]
                    for hit in (hits[:-1, i] if marks is None else marks).tolist()
                ),
                int(labels[i]),
                int(network_labels[i]) if marks is None else 0,
                count,
                weight,
                sums,
            )
            for i, count, (weight, *sums) in zip(
                rows[firsts],
                counts.tolist(),
                np.transpose(totals).tolist(),
                strict=True,
            )
        ]

    if content.form == "list":
        rows = np.flatnonzero(weights)
        patterns = np.packbits(hits, axis=0)
        return by_kind(rows, np.vstack([patterns, labels, network_labels])[:, rows])
    tallies = []
    for k, holds in enumerate(hits):
        if len(rows := np.flatnonzero(holds * weights)):
            tallies += by_kind(rows, labels[None, rows], np.arange(len(hits) - 1) == k)
    return tallies


def shorten(values: Array, scales: Array | float) -> Array:
    """Round each column to four digits of its scale, which gives numbers that print briefly."""
    digits = 3 - np.floor(np.log10(np.maximum(scales, 1e-300)) + 1e-9).astype(int)
    places = np.broadcast_to(digits, values.shape).ravel().tolist()
    rounded = list(map(round, values.ravel().tolist(), places))
    return np.reshape(rounded, values.shape) + 0.0


def with_list_values(content: Content) -> Content:
    """Give each rule of a list the class shares, or the mean, of the rows that it decides."""
    counts = Counts.of(content)
    sums, weights = counts.sums, counts.weights[:, None]
    if content.classes:
        sums = sums * content.class_weights
        weights = sums.sum(axis=1, keepdims=True)
    totals, is_positive = sums.sum(axis=0), content.loss != "squared_error"
    # One more row, an average one, keeps a share or a rate off 0.
    extra = content.row_weight * (1 if is_positive else weights == 0)
    values = (sums + extra * totals / weights.sum()) / (weights + extra)
    for _ in range(20 * is_positive):  # That must not move the predicted totals.
        values *= totals / np.maximum((weights * values).sum(axis=0), 1e-300)
        values /= values.sum(axis=1, keepdims=True) if content.classes else 1
    if content.classes:
        values = np.maximum(values, 1e-15)
    else:
        values = shorten(values, value_scales(values, is_positive))
    return replace(content, values=values.tolist())


def value_scales(values: Array, is_positive: bool) -> Array:
    """Return for a list's values the scales against which rounding must be small."""
    spread = np.ptp(values, axis=0)
    sizes = np.where(values == 0, 1.0, abs(values))
    return (
        sizes
        if is_positive
        else np.minimum(sizes, np.where(spread, spread, sizes / 1e9))
    )


def means_of(content: Content, hits: Array) -> Array:
    """Return each row's probabilities or predictions, given which rules hold for it."""
    values = np.array(content.values, float)
    if content.form == "list":
        return values[hits.argmax(axis=0)]
    raw = np.tile(values[-1], (hits.shape[1], 1))
    for holds, points in zip(hits[:-1], values, strict=False):
        raw += holds[:, None] * points
    if content.classes:
        return softmax(raw.round(TIE_DIGITS), axis=1)
    if content.loss in LOG_LINK_LOSSES:
        return np.exp(raw)
    return np.maximum(raw, np.where(content.never_negative, 0, -np.inf))
