"""What a stream does with its rows: filter each, review the network, and watch the scales."""

import numpy as np

from ..._runtime.typing import Array
from . import growth, kalman, noise
from .stream import MEMORY, Stream, least_scales

# The rows from one review to the next.
_PERIOD = 16
# The same, until the network has learned a full memory of rows.
_EARLY_PERIOD = 4
# The rows between attempts to prune.
_PRUNING_PERIOD = 4 * _PERIOD
# The rows between attempts to grow, after two in a row have failed.
_RESTING_PERIOD = 8 * _PERIOD
# A row proposes a unit when its e^2 / R_y passes this: chi-square's 80% quantile.
_SURPRISE = 1.64
# When most of a period's rows have an e^2 / R_y this high, the function has changed.
_CHANGE = 3.0
# The thresholds for growth and pruning rise from 0 over this many rows. Units that come
# early shape the fit best, and there is little evidence for them yet.
_MATURE = 4000
# Below this share of its process noise the filter is settling, and no unit comes or goes.
_SETTLED = 0.02
# After these rows a stream takes its scales afresh, and learns its rows again.
_WARM_UPS = (1, 2, 4, 8, 32, MEMORY)
# Squared errors this far above the target's first variance mean that its scale has changed.
_OFF_SCALE = 25.0
# The share of its certainty that the filter gives up when a column is scaled anew.
_RESCALED = 0.5
# In place of the units' outputs and slopes, where the kernel finds those itself.
_NOT_GIVEN = np.empty(0), np.empty((0, 0))


def _period(stream: Stream) -> int:
    return _PERIOD if stream.age >= MEMORY else _EARLY_PERIOD


def _filter(stream: Stream, first: int, count: int) -> None:
    """Take the filter's step for some rows of the ring. Only biradial units take several."""
    places, given = slice(first % MEMORY, first % MEMORY + count), _NOT_GIVEN
    rows = stream.memory[places], stream.targets[places], stream.scores[places]
    if not stream.is_biradial:
        given = stream.linearize(stream.encoder.transform(rows[0])[0])
    kalman.learn(rows, stream.arrays, given, stream.age, stream.drift_scale)
    stream.age += count


def _count_in(stream: Stream, errors: list[float], n_units: int) -> None:
    """Note rows that were just learned, given their squared errors and the size before."""
    stream.n_rows += len(errors)
    scales = stream.target_scales
    unit = scales.item(1) if scales.size == 2 else 1.0
    stream.history.record(errors, unit * unit, n_units)


def is_one_step(stream: Stream) -> bool:
    """Tell whether the next row is learned by one step of the filter, and nothing else."""
    is_reviewed = (stream.n_rows + 1) % _period(stream) == 0
    return stream.statistical and stream.n_rows > _EARLY_PERIOD and not is_reviewed


def learn_row(stream: Stream, cells: Array, values: Array) -> None:
    """Do what `learn` does, for one row of weight 1 that `is_one_step`."""
    place = stream.n_rows % MEMORY
    targets = stream.targets[place]
    stream.memory[place], targets[:-1], targets[-1] = cells, values, 1
    _filter(stream, place, 1)
    _count_in(stream, [stream.scores.item(place, 0)], len(stream.network.units))


def learn(
    stream: Stream, cells: Array, targets: Array, is_shuffled: bool = False
) -> None:
    """Learn rows in order. Those of a shuffled table need no watch on their scales."""
    if np.count_nonzero(targets[:, -1]) < len(targets):
        cells, targets = cells[targets[:, -1] > 0], targets[targets[:, -1] > 0]
    done = 0
    while done < len(cells):
        is_new = stream.n_rows < _EARLY_PERIOD and not stream.has_scales
        period = 1 if is_new else _period(stream)
        count = min(len(cells) - done, period - stream.n_rows % period)
        count = count if stream.statistical else 1  # RAN may grow at any row.
        start, n_units = stream.n_rows % MEMORY, len(stream.network.units)
        places = slice(start, start + count)
        stream.memory[places] = cells[done : done + count]
        stream.targets[places] = targets[done : done + count]
        filter_rows(stream, stream.n_rows, count)
        _count_in(stream, stream.scores[places, 0].tolist(), n_units)
        done += count
        if not stream.n_rows % period and stream.n_rows > stream.n_erased:
            if not is_shuffled:
                _check_scales(stream)
            if np.count_nonzero(stream.encoder.scales) < len(stream.blank):
                latest = stream.memory[stream.recent(_PERIOD, stream.n_rows)]
                stream.encoder.scale_new_columns(latest)


def erase_rows(stream: Stream) -> None:
    """Empty the ring. It fills again from the start of the next period."""
    stream.memory[:], stream.targets[:], stream.scores[:] = np.nan, 0, 0
    history = stream.history  # Its last, unfinished span may be of one row.
    history.total = history.count * (history.errors or [0.0])[-1]
    stream.n_erased = stream.n_rows + -stream.n_rows % _PERIOD


def filter_rows(stream: Stream, number: int, count: int) -> None:
    """Learn rows of the ring, up to the end of a period, and review the network there."""
    step = count if stream.is_biradial and stream.statistical else 1
    period = _period(stream)
    for first in range(number, number + count, step):
        is_open = not (stream.statistical or stream.network.gains.all())
        if is_open and first >= stream.n_erased:
            places = stream.recent(min(stream.age + 1, 3 * _PERIOD), first + 1)
            growth.grow_by_distance(stream, places)
        _filter(stream, first, step)
    if not (number + count) % period and number >= stream.n_erased:
        _review(stream, number + count)


def _review(stream: Stream, stop: int) -> None:
    """Forget, prune and grow, as the rows before row `stop` bear out."""
    network, age = stream.network, stream.age
    surprises = stream.scores[stream.recent(min(age, _PERIOD), stop), 1]
    n_high = np.count_nonzero(surprises > _CHANGE)
    if n_high > 0.75 * _PERIOD:
        network.forget(min(1.0, network.noise.mean() * surprises.mean()))
    if not stream.statistical or stream.drift_scale < _SETTLED:
        return
    strictness = min(1.0, age / _MATURE)
    if not stop % _PRUNING_PERIOD:
        network.prune(age, min(age, MEMORY), strictness)
    if len(network.units) < stream.max_units:
        is_changing = n_high > _PERIOD / 2 or age - network.births.max() < 2 * _PERIOD
        is_due = is_changing or not stop % _RESTING_PERIOD
        if is_due and surprises.max() > _SURPRISE / len(network.noise):
            places = stream.recent(min(age, MEMORY), stop)
            growth.grow(stream, places, _PERIOD, strictness)


def _relearn(stream: Stream, count: int) -> None:
    for number in range(stream.n_rows - count, stream.n_rows, _EARLY_PERIOD):
        filter_rows(stream, number, min(count, _EARLY_PERIOD))


def _is_off_scale(stream: Stream) -> bool:
    """Tell whether the target has left its scale, or has just begun to vary."""
    if stream.is_classifier:
        return False
    places = stream.recent(_PERIOD, stream.n_rows)
    errors, (origins, scales) = stream.scores[places, 0], stream.target_scales
    if errors.max() < _OFF_SCALE:
        return False
    latest = stream.targets[places, :-1]
    begins = (scales <= least_scales(origins)) & (latest != origins)
    is_off = stream.network.noise.max() > _OFF_SCALE and np.median(errors) > _OFF_SCALE
    return bool(begins.any() or (is_off and stream.age >= MEMORY // 2))


def _check_scales(stream: Stream) -> None:
    """Start again, or scale columns anew, if the scales no longer suit the rows."""
    n_rows = stream.n_rows
    warming = n_rows in _WARM_UPS and not stream.has_scales
    if warming or _is_off_scale(stream):
        places = stream.recent(MEMORY if warming else MEMORY // 4, n_rows)
        floors = stream.running[noise.FLOOR]
        stream.restart(stream.memory[places], stream.targets[places, :-1])
        stream.running[noise.FLOOR] = floors
        _relearn(stream, len(places))
    elif (
        not n_rows % MEMORY
        and min(stream.age, n_rows - stream.n_erased) >= MEMORY
        and stream.encoder.scale_moved_columns(stream.memory)
    ):
        stream.network.forget(_RESCALED)
        stream.trends = None
        _relearn(stream, MEMORY // 2)
