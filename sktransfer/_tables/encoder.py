"""From a table's cells to standardised features."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.compile import Kernel
from .._runtime.scalar import clip, log
from .._runtime.storage import Record
from .._runtime.threads import row_blocks
from .._runtime.typing import Array
from .sample import Sample
from .schema import MAX_LEVELS, Schema

NUMBER, LEVEL, IS_MISSING = range(3)

# A feature can be squeezed smoothly into this many standard deviations.
_BOUND = 5.0
# The two values of a binary feature end up about this far apart, however rare one is.
_GAP = 2.0
# Where a column's far tails turn logarithmic, in typical deviations from its median.
_TAIL = 8.0
# A bend is adopted if it leaves under this share of the misfit to a uniform spread.
_MISFIT_SHARE = 0.5
# No feature exceeds this, so that its square and its products stay finite.
_LIMIT = 1e4
# A column's scale and quantiles come from this many rows at most.
_SCALING_ROWS = 50_000
# Training holds the features, at 4 bytes each.
_MAX_CELLS = 2_500_000_000
_N_STAND_INS = 16
_GRID = (np.arange(16 * _N_STAND_INS) + 0.5) / (16 * _N_STAND_INS)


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
    warp : bool
    bound : float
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
    warp: bool
    bound: float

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
    ) -> "Encoder":
        """Choose the features and their scales. Constant columns get none.

        With `straighten` a very skewed column gets a near-logarithm.
        """
        features, ordered = [], schema.ordered
        for j, levels in enumerate(schema.levels):
            values = cells[sample.rows, j].astype(float)
            missing = np.isnan(values)
            present, weights = values[~missing], sample.weights[~missing]
            varies = len(present) and present.min() < present.max()
            if varies and (levels is None or (ordered[j] and len(levels) > 2)):
                features.append(
                    (j, NUMBER, 0, *_standardize(present, weights, warp, straighten))
                )
            if varies and levels is not None:
                shares = np.bincount(present.astype(int), weights) / weights.sum()
                commonest = np.argsort(-shares, kind="stable")[:MAX_LEVELS]
                distinct = np.sort(commonest[shares[commonest] > 0])
                # Of two levels, one says it all.
                for level in distinct[int(len(distinct) == 2) :]:
                    features.append((j, LEVEL, level, *_indicator(shares[level], warp)))
            if missing.sum() > 1 and len(present) and j == schema.sources[j]:
                share = np.average(missing, weights=sample.weights)
                features.append((j, IS_MISSING, 0, *_indicator(share, warp)))
        # A network needs an input, so a table of constants gets one that is always 0.
        features = features or [(0, NUMBER, 0, 0.0, 1.0, 0.0, np.inf, 0 * _GRID)]
        *arrays, quantiles = map(np.array, zip(*features, strict=True))
        bound = _BOUND if squeeze else np.inf
        members: Any = [schema.sources[arrays[0]], *arrays, np.empty(0), warp, bound]
        encoder = cls(*members)
        spread = encoder._encode(quantiles, np.full_like(encoder.kinds, NUMBER))
        encoder.stand_ins = spread.reshape(len(features), _N_STAND_INS, -1).mean(axis=2)
        return encoder

    @cached_property
    def _constants(self) -> Array:
        names = ("levels", "origins", "bends", "means", "scales")
        return np.array([getattr(self, name) for name in names], float)

    def transform(self, cells: Array) -> Array:
        """Return the float64 features of a block of rows."""
        return self._encode(cells.T[self.inputs], self.kinds).T

    def _encode(self, values: Array, kinds: Array) -> Array:
        """Turn values, of shape (n_features, n_rows), into features. They may be overwritten."""
        values = np.ascontiguousarray(values, float)
        _encode(values, kinds, self._constants, self.warp, self.bound)
        return values

    def select(self, kept: Array) -> "Encoder":
        """Return the encoder of some of the features."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{n: v[kept] for n, v in values.items() if np.ndim(v)})

    def unscale(self, features: Array) -> Array:
        """Undo `transform`, for numbers and an encoder that does not squeeze."""
        z = features * self.scales + self.means
        return self.origins + self.bends * (
            np.sinh(np.clip(z, -300, 300)) if self.warp else z
        )

    def log_slopes(self, cells: Array) -> Array:
        """Return log(d feature / d cell), for numbers that are not squeezed."""
        offsets = cells[:, self.inputs] - self.origins
        stretch = np.hypot(self.bends, offsets * self.warp)
        return -np.log(stretch) - np.log(self.scales)


def encode_rows(encoder: Any, cells: Array, rows: Array) -> Array:
    """Return the float32 features of any number of rows, for training."""
    if len(rows) * len(encoder.columns) > _MAX_CELLS:
        raise ValueError(
            f"With a feature per level, X would have {len(rows):,} rows by "
            f"{len(encoder.columns):,} features, and the limit is {_MAX_CELLS:,} cells. Drop "
            "columns with many levels, or use partial_fit on chunks of the rows."
        )
    features = np.empty((len(rows), len(encoder.columns)), np.float32)
    for block in row_blocks(len(rows), 512):
        features[block] = encoder.transform(cells[rows[block]])
    return features


def _indicator(share: float, warp: bool) -> tuple[float, float, float, float, Array]:
    top = np.arcsinh(1.0) if warp else 1.0
    return 0.0, 1.0, share * top, top / _GAP, (1 - share < _GRID).astype(float)


def _quantiles(values: Array, weights: Array, shares: Array | float) -> Array:
    """Return weighted quantiles of sorted values."""
    cumulative = np.cumsum(weights)
    # The nudge keeps rounding in the weights from deciding a tie.
    return values[np.searchsorted(cumulative, (shares - 1e-9) * cumulative[-1])]


def _lower_median(values: Array) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _standardize(
    values: Array, weights: Array, warp: bool, straighten: bool
) -> tuple[float, float, float, float, Array]:
    """Return a numeric column's origin, bend, mean, scale and quantiles."""
    if len(values) > _SCALING_ROWS:  # With the extremes, so that it still varies.
        drawn = np.random.default_rng(0).integers(len(values), size=_SCALING_ROWS)
        drawn[:2] = values.argmin(), values.argmax()
        values, weights = values[drawn], weights[drawn]
    order = values.argsort()
    values, weights = values[order], weights[order]
    quantiles = _quantiles(values, weights, _GRID)
    origin = quantiles[len(_GRID) // 2]
    # Among the values off the median, so that a mostly constant column has one.
    offsets = abs(values[values != origin] / 2 - origin / 2)
    typical = 2 * _lower_median(offsets)
    bend = min(_TAIL * typical, 1e300)
    if warp and straighten:
        origin, bend = _straighten(quantiles, origin, bend)

    def bent(v: Array) -> Array:
        with np.errstate(over="ignore"):
            z = np.clip((v - origin) / bend, -1e100, 1e100)
        return np.arcsinh(z) if warp else z

    z = bent(values)
    median = bent(quantiles[len(_GRID) // 2])
    deviation = _lower_median(abs(z[z != median] - median))
    reach = deviation * (_TAIL if warp else _TAIL**2)
    # A wild cell must not squash the rest.
    z = np.clip(z, median - reach, median + reach)
    mean = np.average(z, weights=weights)
    spread = np.sqrt(np.average(np.square(z - mean), weights=weights))
    return origin, bend, mean, max(spread, deviation / _GAP), quantiles


def _straighten(quantiles: Array, origin: float, bend: float) -> tuple[float, float]:
    """Return the origin and bend of a near-logarithm, if the column is that skewed."""
    inner = quantiles[2:-2]
    span = inner[-1] - inner[0]
    if not 0 < span < 1e300:
        return origin, bend
    bends = span * np.array([1e-1, 3e-2, 1e-2, 3e-3, 1e-3])
    origins = np.r_[origin, np.repeat([inner[0], inner[-1], origin], len(bends))]
    bends = np.r_[bend, np.tile(bends, 3)]
    z = np.arcsinh((inner - origins[:, None]) / bends[:, None])
    z -= z.mean(axis=1, keepdims=True)
    ranks = np.searchsorted(inner, inner) + np.searchsorted(inner, inner, "right")
    ranks = ranks - ranks.mean()
    misfits = 1 - np.dot(z, ranks) ** 2 / (
        np.square(z).sum(axis=1) * np.dot(ranks, ranks)
    )
    best = misfits.argmin()
    if misfits[best] + 0.02 < _MISFIT_SHARE * misfits[0]:
        return origins[best], bends[best]
    return origin, bend
