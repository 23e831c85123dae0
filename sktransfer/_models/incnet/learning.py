"""What a stream does with its rows: filter each, review the network, and watch the scales.

With biradial units the filter and the review are one kernel each. For any other transfer
function, this module hands those kernels the units' outputs.
"""

import numpy as np

from ..._runtime.typing import Array
from . import growth, kalman, noise, ran
from .review import PERIOD, assess, review
from .stream import MEMORY, Stream, least_scales
from .units import forget

# The rows between reviews, until the network has learned a full memory of them.
_EARLY_PERIOD = 4
# The rows between attempts to prune.
_PRUNING_PERIOD = 4 * PERIOD
# Below this agility the filter is settling, and no unit comes or goes.
_SETTLED = 0.02
# Squared errors this far above the target's first variance mean that its scale has changed.
_LOST = 25.0
# The share of its certainty that the filter gives up when a column is scaled anew.
_RESCALED = 0.5
# Stand-ins for the units' outputs, where the kernel finds those itself.
_NO_ROW, _NO_ROWS = (np.empty(0), np.empty((0, 0))), (np.empty((0, 0)),) * 3


def _period(stream: Stream) -> int:
    return PERIOD if stream.age >= MEMORY else _EARLY_PERIOD


def _recent(number: int, count: int) -> Array:
    """Return the ring's places of the rows before this number, oldest first."""
    return np.arange(max(0, number - count), number) % MEMORY


def is_one_step(stream: Stream) -> bool:
    """Tell whether the next row is learned by one call of the kernel, and nothing else."""
    is_reviewed = (stream.n_rows + 1) % _period(stream) == 0
    is_compiled = stream.statistical and stream.is_biradial
    return is_compiled and stream.n_rows > _EARLY_PERIOD and not is_reviewed


def learn_row(stream: Stream, cells: Array, values: Array, weight: float) -> None:
    """Do what `learn` does, for one row of some weight that `is_one_step`."""
    place = stream.n_rows % MEMORY
    row, targets = stream.memory[place : place + 1], stream.targets[place]
    row[:], targets[:-1], targets[-1] = cells, values, weight
    kalman.learn(row, place, stream.arrays, _NO_ROW, stream.age, stream.agility)
    stream.age += 1
    _count_in(stream, [stream.scores.item(place, 0)], len(stream.network.units))


def _count_in(stream: Stream, errors: list[float], n_units: int) -> None:
    """Note rows that were just learned, given their squared errors and the size before."""
    stream.n_rows += len(errors)
    scales = stream.target_scales
    unit = scales.item(1) if scales.size == 2 else 1.0
    for error in errors:
        stream.history.record(error * unit * unit, n_units)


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
        if not stream.n_rows % period:
            if not is_shuffled:
                _check_scales(stream)
            if np.count_nonzero(stream.encoder.scales) < len(stream.blank):
                latest = stream.memory[_recent(stream.n_rows, PERIOD)]
                _reset_ranges(stream, stream.encoder.scale_new_columns(latest), latest)


def filter_rows(stream: Stream, number: int, count: int) -> None:
    """Learn rows of the ring, up to the end of a period, and review the network there."""
    is_compiled, period = stream.is_biradial and stream.statistical, _period(stream)
    step = count if is_compiled else 1
    for first in range(number, number + count, step):
        if not (stream.statistical or stream.network.gains.all()):
            places = _recent(first + 1, min(stream.age + 1, 3 * PERIOD))
            ran.grow(stream, places, _rng(stream, first))
        start, given = first % MEMORY, _NO_ROW
        if not stream.is_biradial:
            features = stream.encoder.transform(stream.memory[start : start + 1])
            given = stream.linearize(features[0])
        rows = stream.memory[start : start + step]
        kalman.learn(rows, start, stream.arrays, given, stream.age, stream.agility)
        stream.age += step
    if not (number + count) % period:
        _review(stream, number + count)


def _rng(stream: Stream, number: int) -> np.random.Generator:
    return np.random.default_rng([stream.seed, number, stream.age])


def _review(stream: Stream, number: int) -> None:
    places = _recent(number, min(stream.age, MEMORY))
    is_open = stream.statistical and stream.agility >= _SETTLED
    may_shrink = is_open and not number % _PRUNING_PERIOD
    sites = np.empty(growth.N_CANDIDATES, int)
    may_grow = assess(stream.scores, places, stream.network.arrays, sites) and is_open
    if not (may_grow or may_shrink):
        return
    rng = _rng(stream, number)
    draws, given = growth.draw(len(stream.blank), rng), _NO_ROWS
    if not stream.is_biradial:
        features = stream.encoder.transform(stream.memory[places])
        candidates = growth.propose(stream.transfer, features, sites, draws, rng)
        given = (stream.unit_outputs(features.astype(np.float32)), *candidates)
    plan = stream.age, may_grow, may_shrink
    review(draws, places, sites, stream.arrays, given, *plan)


def _relearn(stream: Stream, count: int) -> None:
    for number in range(stream.n_rows - count, stream.n_rows, _EARLY_PERIOD):
        filter_rows(stream, number, min(count, _EARLY_PERIOD))


def _is_lost(stream: Stream) -> bool:
    """Tell whether the target has left its scale, or has just begun to vary."""
    if stream.is_classifier:
        return False
    places = _recent(stream.n_rows, PERIOD)
    errors, (origins, scales) = stream.scores[places, 0], stream.target_scales
    if errors.max() < _LOST:
        return False
    latest = stream.targets[places, :-1]
    begins = (scales <= least_scales(origins)) & (latest != origins)
    is_off = stream.network.noise.max() > _LOST and np.median(errors) > _LOST
    return bool(begins.any() or (is_off and stream.age >= MEMORY // 2))


def _check_scales(stream: Stream) -> None:
    """Start again, or scale columns anew, if the scales no longer suit the rows.

    Until the memory is full, they are taken afresh each time that the rows double.
    """
    n_rows = stream.n_rows
    warming = n_rows <= MEMORY and n_rows.bit_count() == 1 and not stream.has_scales
    if warming or _is_lost(stream):
        places = _recent(n_rows, MEMORY if warming else MEMORY // 4)
        floors = stream.running[noise.FLOOR]
        stream.restart(stream.memory[places], stream.targets[places, :-1])
        stream.running[noise.FLOOR] = floors
        _relearn(stream, len(places))
    elif stream.age >= MEMORY and not n_rows % MEMORY:
        columns = stream.encoder.scale_moved_columns(stream.memory)
        if len(columns):
            _reset_ranges(stream, columns, stream.memory[MEMORY // 2 :])
            forget(stream.network.params, stream.network.arrays, _RESCALED)
            _relearn(stream, MEMORY // 2)


def _reset_ranges(stream: Stream, columns: Array, cells: Array) -> None:
    if len(columns):
        values = np.vstack([cells, stream.encoder.origins])[:, columns]
        stream.extrapolation.lows[columns] = np.fmin.reduce(values)
        stream.extrapolation.highs[columns] = np.fmax.reduce(values)
