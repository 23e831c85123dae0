"""From a table's cells to standardised features."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.compile import Kernel
from .._runtime.scalar import clip, log
from .._runtime.storage import Record
from .._runtime.threads import row_blocks
from .._runtime.typing import Array
from .lookups import Lookup
from .sample import Sample
from .scaling import GAP, GRID, draw_evenly, standardize
from .schema import Schema
from .scores import Score

NUMBER, LEVEL, IS_MISSING = range(3)

# A feature can be squeezed smoothly into this many standard deviations.
_BOUND = 5.0
# No feature exceeds this, so that its square and its products stay finite.
_LIMIT = 1e4
# Levels get indicators in the order of their share of the rows, down to this share, for
# as long as the table has fewer than so many.
_LEAST_SHARE, _MAX_INDICATORS = 0.01, 160
# The cells whose columns are scaled at once.
_BLOCK_CELLS = 2**18
# Training holds the features, at 4 bytes each.
_MAX_CELLS = 2_500_000_000
_N_STAND_INS = 16


@Kernel
def _encode(
    values: Array, kinds: Array, constants: Array, warp: bool, bound: float
) -> None:
    for i in range(len(values)):
        level, origin, bend = constants[0, i], constants[1, i], constants[2, i]
        mean, scale = constants[3, i], constants[4, i]
        is_level, is_flag = kinds[i] == LEVEL, kinds[i] == IS_MISSING
        for row in range(values.shape[1]):
            cell = values[i, row]
            value = 1.0 * (cell != cell) if is_flag else cell
            value = 1.0 * (cell == level) if is_level else value
            z = clip((value - origin) / bend, 1e150)
            if warp:  # np.arcsinh would not be vectorised.
                z = np.copysign(log(abs(z) + np.sqrt(z * z + 1)), z)
            z = clip((z - mean) / scale, _LIMIT)
            z /= np.sqrt(1 + (z / bound) ** 2)
            values[i, row] = z if cell == cell or is_flag else np.nan


@dataclass
class Encoder(Record, tag="encoder"):
    """Maps cells to features, each a rising function of one column.

    A feature is a number, whether a category has one level, or whether a cell is
    missing. The first two are NaN where the cell is. With v that value, the feature
    is z = (asinh((v - origin) / bend) - mean) / scale, squeezed to
    z / sqrt(1 + (z / bound)^2). Without `warp` the asinh is left out.

    Attributes
    ----------
    columns : ndarray of shape (n_features,)
        Each feature's column of the user's table.
    inputs, kinds, levels : ndarray of shape (n_features,)
        Each feature's column of the cells, its kind, and for a `LEVEL` the level's index.
    origins, bends, means, scales : ndarray of shape (n_features,)
    stand_ins : ndarray of shape (n_features, 16)
        The means of 16 equally likely slices of each feature's values.
    rising : ndarray of shape (n_features,)
        Whether a feature is the value of a column with a monotonic constraint.
    warp : bool
    bound : float
    lookups : list of Lookup
        Further columns, which are appended to the cells before they are encoded.
    """

    columns: Array
    inputs: Array
    kinds: Array
    levels: Array
    origins: Array
    bends: Array
    means: Array
    scales: Array
    stand_ins: Array
    rising: Array
    warp: bool
    bound: float
    lookups: list[Lookup] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        schema: Schema,
        cells: Array,
        sample: Sample,
        *,
        warp: bool,
        squeeze: bool,
        straighten: bool = True,
        rising: Array | tuple[()] = (),
    ) -> "Encoder":
        """Choose the features and their scales. Constant columns get none.

        With `straighten` a very skewed column gets a near-logarithm. `rising` lists the
        table's columns that have a monotonic constraint.
        """
        rows, shares = sample.rows, sample.weights / sample.weights.sum()
        drawn = draw_evenly(shares, len(schema.fields))
        sizes = [len(levels or ()) for levels in schema.levels]
        categorical = schema.categorical
        is_number = ~categorical | (schema.ordered & np.greater(sizes, 2))
        # A column's further fields are missing when its first is.
        is_first = np.zeros(len(sizes), bool)
        is_first[np.unique(schema.sources, return_index=True)[1]] = True
        parts, level_shares = [], {}
        for block in row_blocks(len(sizes), max(1, _BLOCK_CELLS // len(rows))):
            inputs = np.arange(len(sizes))[block]
            values = take_rows(cells[:, block], rows).T
            ends = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
            varies, missing = ends[0] < ends[1], np.isnan(values)
            if (chosen := varies & is_number[block]).any():
                # With the extremes, so that the drawn rows still vary.
                some = np.column_stack([values[:, drawn], *ends])[chosen]
                scales = standardize(some, warp=warp, straighten=straighten)
                parts.append(_features(inputs[chosen], NUMBER, 0, *scales))
            for k in np.flatnonzero(varies & categorical[block]):
                present = ~missing[k]
                found = np.bincount(values[k, present].astype(int), shares[present])
                level_shares[inputs[k]] = found
            flagged = (missing.sum(axis=1) > 1) & ~np.isnan(ends[0]) & is_first[block]
            indicators = _indicators(np.dot(missing[flagged], shares), warp)
            parts.append(_features(inputs[flagged], IS_MISSING, 0, *indicators))
        for j, levels in featured_levels(level_shares).items():
            own = level_shares[j][levels] / level_shares[j].sum()
            parts.append(_features(j, LEVEL, levels, *_indicators(own, warp)))
        if not any(len(part[0]) for part in parts):
            # A network needs an input, so a table of constants gets one that is always 0.
            parts = [_features(0, NUMBER, 0, 0.0, 1.0, 0.0, np.inf, 0 * GRID[None])]
        joined = list(map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort(joined[1::-1])
        *arrays, quantiles = (values[order] for values in joined)
        bound = _BOUND if squeeze else np.inf
        columns = schema.sources[arrays[0]]
        is_rising = np.isin(columns, rising) & (arrays[1] == NUMBER)
        members: Any = [columns, *arrays, np.empty(0), is_rising, warp, bound]
        encoder = cls(*members)
        spread = encoder._encode(quantiles, np.full_like(encoder.kinds, NUMBER))
        encoder.stand_ins = spread.reshape(len(order), _N_STAND_INS, -1).mean(axis=2)
        return encoder

    @cached_property
    def _constants(self) -> Array:
        names = ("levels", "origins", "bends", "means", "scales")
        return np.array([getattr(self, name) for name in names], float)

    def transform(self, cells: Array) -> Array:
        """Return the float64 features of a block of rows."""
        if self.lookups:
            cells = np.column_stack([cells, *(find(cells) for find in self.lookups)])
        return self._encode(cells.T[self.inputs], self.kinds).T

    def _encode(self, values: Array, kinds: Array) -> Array:
        """Turn values, of shape (n_features, n_rows), into features. They may be overwritten."""
        values = np.ascontiguousarray(values, float)
        _encode(values, kinds, self._constants, self.warp, self.bound)
        return values

    def is_learned(self, schema: Schema) -> Array:
        """Tell which features were learned from the target."""
        is_score = [isinstance(one, Score) for one in schema.fields]
        return np.array(is_score + [True] * len(self.lookups))[self.inputs]

    def select(self, kept: Array) -> "Encoder":
        """Return the encoder of some of the features."""
        names = [one.name for one in fields(self) if one.type is Array]
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def unscale(self, features: Array) -> Array:
        """Undo `transform`, for numbers and an encoder that does not squeeze."""
        z = features * self.scales + self.means
        unbent = np.sinh(np.clip(z, -300, 300)) if self.warp else z
        return self.origins + self.bends * unbent

    def log_slopes(self, cells: Array) -> Array:
        """Return log(d feature / d cell), for numbers that are not squeezed."""
        offsets = cells[:, self.inputs] - self.origins
        stretch = np.hypot(self.bends, offsets * self.warp)
        return -np.log(stretch) - np.log(self.scales)


def take_rows(cells: Array, rows: Array, n_spare: int = 0) -> Array:
    """Return some rows as floats, column by column in memory, with spare columns."""
    taken = np.empty((cells.shape[1] + n_spare, len(rows)))
    if cells.strides[0] < cells.strides[1] and cells.dtype == float:
        cells.T.take(rows, axis=1, out=taken[: cells.shape[1]], mode="clip")
    else:
        taken[: cells.shape[1]] = cells[rows].T
    return taken.T


def encode_rows(encoder: Any, cells: Array, rows: Array) -> Array:
    """Return the float32 features of any number of rows, for training."""
    if len(rows) * len(encoder.columns) > _MAX_CELLS:
        raise ValueError(
            f"X would have {len(rows):,} rows by "
            f"{len(encoder.columns):,} features, and the limit is {_MAX_CELLS:,} cells. Drop "
            "some columns, or use partial_fit on chunks of the rows."
        )
    features = np.empty((len(rows), len(encoder.columns)), np.float32)
    in_order = np.array_equal(rows, np.arange(len(cells)))
    for block in row_blocks(len(rows), 512):
        features[block] = encoder.transform(cells[block if in_order else rows[block]])
    return features


def _features(*members: Any) -> list[Array]:
    """Return some features' inputs, kinds, levels, scales and, last, quantiles."""
    *others, quantiles = members
    return [*(np.broadcast_to(member, len(quantiles)) for member in others), quantiles]


def _indicators(shares: Array, warp: bool) -> tuple[float, float, Array, float, Array]:
    """Return what `standardize` does, for features that are 1 in a share of the rows."""
    top = np.arcsinh(1.0) if warp else 1.0
    return 0.0, 1.0, shares * top, top / GAP, (1 - shares[:, None] < GRID).astype(float)


def featured_levels(shares: dict[int, Array]) -> dict[int, Array]:
    """Return the levels that get an indicator, given each category's shares of the rows."""
    # Of two levels one says it all, and a table always has room for it.
    chosen = {
        j: np.flatnonzero(own)[1:]
        for j, own in shares.items()
        if np.count_nonzero(own) <= 2
    }
    common = sorted(
        (-round(own[level], 12), j, level)
        for j, own in shares.items()
        for level in np.flatnonzero(own > _LEAST_SHARE * (1 + 1e-9)).tolist()
        if j not in chosen
    )[:_MAX_INDICATORS]
    found = {j: sorted(k for _, i, k in common if i == j) for j in shares}
    return {j: np.array(levels, int) for j, levels in found.items()} | chosen
