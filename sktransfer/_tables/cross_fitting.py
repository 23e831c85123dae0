"""Learning features from the target, without showing a row its own.

A network would trust a feature too much that had seen the row's target. So each such
feature is learned once per *view*. A training row gets the view of its fold, which is
made of other folds, or with times of the earlier ones. The last view is made of all
the folds, and serves new rows.
"""

from dataclasses import dataclass

import numpy as np

from .._runtime.typing import Array
from .folds import deal_folds
from .sample import Sample

N_FOLDS = 10
# A view is made of this many folds. Were it all nine others, a mean below its level's
# usual one would give away that the row's own fold holds the high targets.
_VISIBLE_FOLDS = 6
#: The view of a row that training did not have.
SERVED = -1
#: A feature is used if it predicts other folds by this many deviations above chance.
MIN_DEVIATIONS = 2.5
# A mean is shrunk as if it had more rows, all average ones: the best of these numbers.
_PRIOR_ROWS = (1.0, 4.0, 16.0, 64.0)
# Features are learned for this many outputs or classes. More are mixed into so many.
_MAX_OUTCOMES = 16


@dataclass
class CrossFit:
    """A sample's folds, and what is to be predicted.

    Attributes
    ----------
    rows, folds, weights : ndarray of shape (n_rows,)
    outcomes : ndarray of shape (n_outcomes, n_rows)
        See `standardised_outcomes`.
    visible : ndarray of shape (N_FOLDS + 1, N_FOLDS)
        1 for the folds that each view is made of.
    """

    rows: Array
    folds: Array
    weights: Array
    outcomes: Array
    visible: Array

    @classmethod
    def of(
        cls, sample: Sample, y: Array, n_visible: int = _VISIBLE_FOLDS
    ) -> "CrossFit":
        """Deal the folds. `y` has a target for each row of the sample."""
        # Don't stratify: with equal fold means, the others' mean reveals a row's target.
        folds = deal_folds(sample, np.zeros(len(y)), N_FOLDS, np.random.default_rng(0))
        visible = np.tri(N_FOLDS + 1, N_FOLDS, -1)
        if sample.times is None:
            behind = np.subtract.outer(np.arange(N_FOLDS), np.arange(N_FOLDS)) % N_FOLDS
            visible[:N_FOLDS] = (behind > 0) & (behind <= n_visible)
        outcomes = standardised_outcomes(y, sample.weights)
        return cls(sample.rows, folds, sample.weights, outcomes, visible)

    def head(self, count: int) -> "CrossFit":
        """Return the first rows. A sample's rows are in random order."""
        members = self.rows, self.folds, self.weights, self.outcomes
        rows, folds, weights, outcomes = (values[..., :count] for values in members)
        return CrossFit(rows, folds, weights, outcomes, self.visible)

    def take(self, cells: Array, inputs: list[int]) -> Array:
        """Return the sample's rows of some columns of the cells."""
        return np.array([cells[:, j].take(self.rows) for j in inputs], float).T

    def fold_sums(
        self, codes: Array, n_codes: int, values: Array | float = 1.0
    ) -> Array:
        """Return weighted sums of shape (N_FOLDS, n_codes). A code of -1 is left out."""
        places = self.folds * (n_codes + 1) + codes + 1
        sums = np.bincount(places, self.weights * values, N_FOLDS * (n_codes + 1))
        return sums.reshape(N_FOLDS, -1)[:, 1:]

    def centered_sums(self, codes: Array, outcome: Array, counts: Array) -> Array:
        """Return `fold_sums` of an outcome, less its mean in the rows that have a code."""
        sums = self.fold_sums(codes, counts.shape[1], outcome)
        return sums - counts * (sums.sum() / (counts.sum() or 1))

    def shrunk_means(self, sums: Array, counts: Array) -> tuple[Array, float, float]:
        """Return each view's mean for each code, and their `merit`."""
        totals, sizes = self.visible @ sums, self.visible @ counts
        found = [totals / (sizes + prior) for prior in _PRIOR_ROWS]
        merits = [self.merit(means, sums, counts) for means in found]
        best = int(np.argmax([round(gain, 9) for gain, _ in merits]))
        return found[best], *merits[best]

    def merit(
        self, predicted: Array, sums: Array, counts: Array
    ) -> tuple[float, float]:
        """Return the share of the variance that views predict in their own folds, at
        the best scale, and by how many standard deviations that exceeds chance.

        `predicted` has a row per view. `sums` and `counts` come from `fold_sums`.
        """
        predicted = predicted[:N_FOLDS]
        agreement = predicted * sums
        total = agreement.sum()
        if total <= 1e-9:
            return 0.0, 0.0
        share = total**2 / np.vdot(predicted * counts, predicted) / self.weights.sum()
        return float(share), float(total / np.linalg.norm(agreement))


def standardised_outcomes(y: Array, weights: Array) -> Array:
    """Return a row for each output or class that varies, or for random sums of many."""
    if y.dtype.kind == "f":
        values = y.reshape(len(y), -1).T
        units = np.maximum(abs(values).max(axis=1, keepdims=True), 1e-300)
        values = _standardise(values / units, weights)
        if len(values) <= _MAX_OUTCOMES:
            return values
        return _standardise(_mixing(len(values)) @ values, weights)
    totals = np.bincount(y, weights).round(6)
    classes = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    if len(classes) > _MAX_OUTCOMES:
        return _standardise(_mixing(len(totals))[:, y], weights)
    return _standardise(classes[int(len(classes) == 2) :, None] == y, weights)


def _mixing(count: int) -> Array:
    return np.random.default_rng(0).normal(size=(_MAX_OUTCOMES, count))


def _standardise(values: Array, weights: Array) -> Array:
    shares = weights / weights.sum()
    values = values - np.dot(values, shares)[:, None]
    spreads = np.sqrt(np.dot(values**2, shares))
    varied = spreads > 1e-14
    return values[varied] / spreads[varied, None]
