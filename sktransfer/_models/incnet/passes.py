"""Learning a whole table as a shuffled stream, repeated for as long as that helps."""

from typing import NamedTuple

import numpy as np

from ..._runtime.progress import Progress
from ..._runtime.threads import BLOCK_ROWS, row_blocks
from ..._runtime.typing import Array
from ..._tables.folds import hold_out
from ..._tables.sample import Sample
from ..._training.losses import LogLoss, Loss, SquaredError
from ..._training.objective import Data, draw_rows
from .history import History
from .learning import erase_rows, learn
from .noise import MEAN_WEIGHT
from .stream import Stream
from .trends import Trends

# "auto" makes passes up to about this many updates, and this many passes.
_MAX_UPDATES, _MAX_PASSES = 20_000, 100
# It stops when the later half of its passes, and at least this many, have not helped.
_PATIENCE = 3
# On a small table they must also add up to this many updates, for its loss is erratic.
_PATIENT_UPDATES = 1000
_SCALE_ROWS = 20_000
_CURVE_ROWS = 512
# The process noise falls to this share over the last passes, so that the filter settles.
_SETTLING = 1e-3
# The noise's share of a held-out squared error; the rest is the parameters' uncertainty.
_NOISE_SHARE = 0.7
# Errors that are this many times the next smaller one are outliers, and not in the totals.
_GAP = 5.0
# Trends are traced on this many rows, between the quantiles of this many.
_TREND_ROWS, _QUANTILE_ROWS = 8, 2000
# A point of the history is the mean of at least this many rows' errors.
_LEAST_SPAN = 4


class Rows(NamedTuple):
    """A sample, with the cells and the targets of its rows as a `Stream` takes them."""

    cells: Array
    targets: Array
    sample: Sample


def _raw(stream: Stream, cells: Array) -> Array:
    return np.vstack([stream.raw(cells[b]) for b in row_blocks(len(cells), BLOCK_ROWS)])


def _standardize(stream: Stream, cells: Array, targets: Array) -> Data:
    """Return the rows with their targets on the scale of the raw outputs, and the loss."""
    y, (origins, scales) = targets[:, :-1], stream.target_scales
    loss: Loss
    if stream.is_classifier:
        y, loss = y[:, 0].astype(int), LogLoss(max(2, len(scales)))
    else:
        floors = np.where((y < 0).any(axis=0), -np.inf, -origins / scales)
        y, loss = np.clip((y - origins) / scales, -1e100, 1e100), SquaredError(floors)
    return Data(cells, y, targets[:, -1], loss)


def _without_outliers(stream: Stream, raw: Array, y: Array) -> Array:
    """Return the targets, with the prediction in place of any that is wildly off."""
    errors = abs(y - raw)
    ranked = np.sort(np.maximum(errors, stream.error_bounds()), axis=0)
    is_gap = ranked[1:] > _GAP * ranked[:-1]
    least = np.where(is_gap, ranked[1:], np.inf).min(axis=0, initial=np.inf)
    return np.where(errors < least, y, raw)


def _loss(stream: Stream, data: Data) -> Array:
    """Return the log loss, or each output's squared error."""
    raw = _raw(stream, data.X)
    if stream.is_classifier:
        losses = data.loss(raw, data.y)[0][:, None]
    else:
        losses = np.square(raw - _without_outliers(stream, raw, data.y))
    return np.dot(data.weights, losses) / (data.weights.sum() or 1)


def _calibrate(stream: Stream, data: Data, temperature: float) -> None:
    """Divide the raw outputs by a temperature, and make the predicted totals right."""
    readout = stream.network.split(stream.network.params)[1]
    readout /= temperature
    stream.levels.sums[:, -len(readout) :, 0] /= temperature
    raw = _raw(stream, data.X)
    y = data.y if stream.is_classifier else _without_outliers(stream, raw, data.y)
    readout[:, -1] += data.loss.best_shift(raw, y, data.weights.astype(float))


def learn_table(
    stream: Stream,
    table: Rows,
    n_passes: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Stream, list[float]]:
    """Return the trained stream, and the loss on some of the rows after each pass.

    If `n_passes` is None it is chosen on held-out rows, which are then learned too.
    """
    cells, targets, sample = table
    mean_weight = targets[:, -1].mean()
    targets[:, -1] /= mean_weight
    some = draw_rows(targets[:, -1], _SCALE_ROWS, rng)
    # A target that is nearly constant needs its few other values, for a scale.
    some = np.r_[some, targets[:, :-1].argmin(axis=0), targets[:, :-1].argmax(axis=0)]
    some = np.unique(some)
    stream.restart(cells[some], targets[some, :-1])
    stream.has_scales, stream.history = True, History(span=_LEAST_SPAN)
    data = _standardize(stream, cells, targets)
    shown = data.take(rng.permutation(len(data))[:_CURVE_ROWS])
    # A heavy row comes several times in a pass, with a share of its weight each time.
    copies = np.maximum(targets[:, -1].round(), 1).astype(int)
    targets[:, -1] /= copies
    most = int(np.clip(_MAX_UPDATES // len(cells), 1, _MAX_PASSES))
    curve: list[float] = []

    def run(rows: Array, count: int = 0, n_settling: float = np.inf) -> float:
        rows = rng.permutation(rows.repeat(copies[rows]))
        for block in row_blocks(len(rows)):
            done = (count + block.start / len(rows)) / n_settling
            stream.drift_scale = _SETTLING**done
            learn(stream, cells[rows[block]], targets[rows[block]], is_shuffled=True)
        curve.append(float(_loss(stream, shown).mean()))
        return curve[-1]

    unseen_loss, temperature = np.array([np.inf]), 1.0
    if n_passes is None and most > 1 and (splits := hold_out(sample, data.y, 1, rng)):
        best, n_best, held_out = stream, 0, data.take(splits[0].held_out)
        with progress.phase("validation", most, lambda: stream) as report:
            for count in range(1, most + 1):
                run(splits[0].train)
                loss = _loss(stream, held_out)
                if loss.mean() < 0.99 * unseen_loss.mean():
                    best, unseen_loss, n_best = stream.copy(), loss, count
                patience = max(_PATIENCE, _PATIENT_UPDATES // len(cells), n_best)
                if report(float(loss.mean())) or count - n_best >= patience:
                    break
        stream, n_passes, raw = best, 1 + n_best // 4, _raw(best, held_out.X)
        temperature = data.loss.temperature(lambda t: held_out.mean_loss(raw / t))
        del curve[n_best:]
    n_passes = n_passes or min(most, 4)
    with progress.phase("training", n_passes, lambda: stream) as report:
        for count in range(n_passes):
            if report(run(np.arange(len(cells)), count, n_passes)):
                break
    _calibrate(stream, data, temperature)
    # New rows like these often fall a gap or two outside their range.
    lows, highs = stream.encoder.lows, stream.encoder.highs
    margins = 2 * (highs / len(cells) - lows / len(cells))
    lows[:], highs[:] = lows - margins, highs + margins
    probes = cells[rng.permutation(some)[:_QUANTILE_ROWS]]
    numeric = stream.encoder.scales > 0
    stream.trends = Trends.fit(stream.raw, probes, numeric, _TREND_ROWS)
    if np.isfinite(unseen_loss).all() and not stream.is_classifier:
        # Errors on rows that were learned before understate the noise.
        noise = stream.network.noise
        np.maximum(noise, _NOISE_SHARE * unseen_loss, out=noise)
    stream.drift_scale = 1.0
    stream.running[MEAN_WEIGHT] *= mean_weight  # Later weights are in the user's units.
    erase_rows(stream)
    return stream, curve
