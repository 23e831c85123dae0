"""Columns that a unit's factor does not fit as they are: few numbers, or many levels."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._tables.cross_fitting import SERVED, CrossFit
from ..._tables.lookups import level_codes

#: No value, and no unit, is stored for fewer rows than this.
LEAST_ROWS = 3
# A number is discrete if it has at most this many values, and if a new row would bring
# another with at most this chance, which is taken to be the share of the rare values.
_MAX_VALUES, _MAX_CHANCE = 64, 0.02
# Values within this share of each other are one, as in single and double precision.
_TOLERANCE = 1e-6
# The commonest levels keep a code each. The others share this many for each class.
_N_OWN, _N_GRADES = 64, 4


@dataclass
class Lattice(Record, tag="lattice"):
    """A numeric column that holds only certain values, or just one.

    Attributes
    ----------
    column : int
    values : ndarray
        Ascending. A value of one or two rows is left out.
    chance : float
        That of any other value.
    """

    column: int
    values: Array
    chance: float

    @classmethod
    def fit(cls, cells: Array, column: int) -> "Lattice | None":
        """Return the lattice of a column's cells, if they are discrete."""
        values, counts = np.unique(cells[cells == cells], return_counts=True)
        chance = (counts[counts < LEAST_ROWS].sum() + 1) / (counts.sum() + 1)
        is_discrete = len(values) <= (_MAX_VALUES if chance <= _MAX_CHANCE else 2)
        values = values[counts >= LEAST_ROWS]
        return cls(column, values, chance) if is_discrete and len(values) else None

    def encode(self, cells: Array) -> Array:
        """Return the index of each cell's nearest value, or NaN."""
        nearest = (self.values[1:] / 2 + self.values[:-1] / 2).searchsorted(cells)
        return np.where(cells == cells, nearest, np.nan)

    def log_shares(self, cells: Array) -> Array:
        """Return 0 for one of the values, and for any other less the further off it is."""
        nearest = self.values[level_codes(self.encode(cells))]
        tolerance = _TOLERANCE * (abs(self.values).max() or 1)
        offsets = abs(cells / 2 - nearest / 2)
        # A constant has no scale of its own, so any change in it is a large one.
        gap = np.ptp(self.values / 2) / len(self.values) or tolerance
        logs = np.log(self.chance) - 2 * (np.log(gap + offsets) - np.log(gap))
        return np.where(offsets > tolerance, logs, 0)


@dataclass
class Buckets(Record, tag="buckets"):
    """A category of many levels, whose rarer ones share codes by the classes they go with.

    p(level | unit) = p(code | unit) p(level | code). A training row's code comes from
    the other folds, so that it does not give the row's class away.

    Attributes
    ----------
    column : int
    codes : ndarray of shape (n_levels + 1,)
        Each level's code. The last is that of an unseen level, and the highest.
    shares : ndarray of shape (n_levels + 1,)
        Each level's share of its code.
    """

    column: int
    codes: Array
    shares: Array

    @classmethod
    def fit(
        cls, fit: CrossFit, cells: Array, column: int, n_levels: int
    ) -> tuple["Buckets", Array]:
        """Find the codes from a sample's cells, and return those rows' codes too."""
        levels = np.where(cells < n_levels, level_codes(cells), -1)
        counts = fit.fold_sums(levels, n_levels)
        sums = (fit.fold_sums(levels, n_levels, outcome) for outcome in fit.outcomes)
        found = [fit.shrunk_means(own, counts)[0] for own in sums]
        means = np.round(found or [fit.visible @ counts * 0], 9)
        means = np.vstack([means, -means]) if len(means) == 1 else means
        strengths, totals = means.max(axis=0), counts.sum(axis=0)
        cuts = np.quantile(strengths[SERVED], np.arange(1, _N_GRADES) / _N_GRADES)
        codes = _N_OWN + _N_GRADES * means.argmax(axis=0) + cuts.searchsorted(strengths)
        commonest = np.argsort(-totals.round(6), kind="stable")[:_N_OWN]
        codes[:, commonest] = np.arange(_N_OWN)
        # A code that no level has in the end stands for an unseen level too.
        used = np.unique(codes[SERVED])
        is_known = np.isin(codes, used) & (fit.visible @ counts > 0)
        is_known[SERVED] = True
        codes = np.where(is_known, used.searchsorted(codes), len(used))
        totals = totals + 1e-3  # An ordered category has levels that no row has.
        shares = totals / np.bincount(codes[SERVED], totals)[codes[SERVED]]
        padded = np.pad(codes, [(0, 0), (0, 1)], constant_values=len(used))
        own = np.where(cells == cells, padded[fit.folds, level_codes(cells)], np.nan)
        return cls(column, padded[SERVED].astype(np.int16), np.append(shares, 1)), own

    def encode(self, cells: Array) -> Array:
        """Return each cell's code, or NaN."""
        return np.where(cells == cells, self.codes[level_codes(cells)], np.nan)

    def log_shares(self, cells: Array) -> Array:
        """Return log p(level | code), and 0 for a missing cell."""
        return np.log(self.shares[level_codes(cells)])

    def decode(self, codes: Array, rng: np.random.Generator | None) -> Array:
        """Return a random level for each code, or without `rng` the commonest."""
        levels = np.empty(len(codes))
        for code in np.unique(codes):
            own, rows = np.flatnonzero(self.codes == code), codes == code
            shares, n = self.shares[own], rows.sum()
            levels[rows] = rng.choice(own, n, p=shares) if rng else own[shares.argmax()]
        return levels
