"""Everything that IncNet remembers, and what it does with each row."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.extrapolation import Extrapolation
from ..._training.losses import LogLoss
from ...transfer import Biradial, Transfer
from . import forward, growth, kalman, noise
from .inputs import StreamEncoder, robust_scales
from .levels import Levels
from .network import FilteredNetwork

# The rows kept as evidence. Until there are this many, the scales are taken afresh,
# and the rows learned again, each time that their number doubles.
_MEMORY = 256
# The network is reviewed once in this many rows, and more often while it is young.
_PERIOD, _EARLY_PERIOD = 16, 4
# The most surprising rows of a period, which may propose units.
_N_SITES = 4
_PRUNING_PERIOD = 4 * _PERIOD
# When most of a period's rows have an e^2 / R_y this high, the function has changed.
_CHANGE = 3.0
# Squared errors this far above the target's first variance mean that its scale has changed.
_LOST = 25.0
# The share of its certainty that the filter gives up when a column is scaled anew.
_RESCALED = 0.5
# Past a column's range the target may change by about this much, both standardised.
_UNSEEN_SLOPE = 0.5
# Below this agility the filter is settling, and no unit comes or goes.
_SETTLED = 0.02
_HISTORY_POINTS = 512
_NOT_GIVEN = np.empty(0), np.empty((0, 0))


def _copied(value: Any) -> Any:
    """Copy records, arrays and flat lists, far more quickly than `deepcopy`."""
    if isinstance(value, Record):
        names = value.__match_args__  # type: ignore[attr-defined]  # Its fields.
        return type(value)(*[_copied(getattr(value, name)) for name in names])
    return value.copy() if isinstance(value, (np.ndarray, list)) else value


def _least_scales(origins: Array) -> Array:
    """Return the scales of constant targets."""
    return 1e-12 * abs(origins) + 1e-100


@dataclass
class History(Record, tag="history"):
    """The size and the mean squared error, in ever longer spans of rows."""

    n_units: list[int] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    span: int = 1
    total: float = 0.0
    count: int = 0

    def record(self, error: float, n_units: int) -> None:
        """Take in one row."""
        self.total += error
        self.count += 1
        if self.count == self.span:
            self.n_units.append(n_units)
            self.errors.append(self.total / self.count)
            self.total, self.count = 0.0, 0
            if len(self.errors) == _HISTORY_POINTS:
                self.errors = np.reshape(self.errors, (-1, 2)).mean(axis=1).tolist()
                self.n_units, self.span = self.n_units[1::2], 2 * self.span


@dataclass
class Stream(Record, tag="stream"):
    """A network that learns from raw cells and raw targets, one row at a time.

    A row of targets has a class's index, or a value per output, and then the row's weight.

    Attributes
    ----------
    categorical, blank : ndarray of shape (n_columns,)
        Whether a column is a category, and whether it has had only missing cells.
    memory, targets, scores : ndarray of _MEMORY rows
        The latest rows, in a ring: their cells, their targets, and their squared error
        and e^2 / R_y just before they were learned.
    target_scales : ndarray of shape (2, n_outputs)
        Each output's origin and scale.
    running : ndarray
        See `noise`.
    n_rows, age : int
        The rows learned so far, and those that the present network has learned.
    has_scales : bool
        Whether the scales came from a whole table, and need no warming up.
    agility : float
        Scales the process noise.
    """

    transfer: Transfer
    solver: str
    max_units: int
    statistical: bool
    is_classifier: bool
    seed: int
    categorical: Array
    blank: Array
    memory: Array
    targets: Array
    scores: Array
    target_scales: Array
    levels: Levels
    encoder: StreamEncoder
    extrapolation: Extrapolation
    network: FilteredNetwork
    running: Array
    history: History = field(default_factory=History)
    n_rows: int = 0
    age: int = 0
    has_scales: bool = False
    agility: float = 1.0

    @classmethod
    def begin(
        cls,
        transfer: Transfer,
        solver: str,
        n_columns: int,
        n_outputs: int,
        *,
        max_units: int,
        statistical: bool,
        is_classifier: bool,
        seed: int,
    ) -> "Stream":
        """Return a stream before its first row."""
        options = (transfer, solver, max_units, statistical, is_classifier, seed)
        flags = np.zeros(n_columns, bool), np.ones(n_columns, bool)
        widths = n_columns, 1 + (1 if is_classifier else n_outputs), 2
        rings = [np.zeros((_MEMORY, width)) for width in widths]
        scales = np.outer([0.0, 1.0], np.ones(n_outputs))
        levels = Levels.empty(np.arange(n_columns + 1), max_units + n_outputs)
        known: tuple[Any, ...] = (*options, *flags, *rings, scales, levels)
        stream = cls(*known, *[None] * 4)  # `restart` sets these.
        stream.restart(np.full((1, n_columns), np.nan), stream.targets[:1, :-1])
        stream.target_scales = scales
        return stream

    def copy(self) -> "Stream":
        """Return a copy that shares no array with this one."""
        return _copied(self)

    def admit(self, categorical: Array, counts: Array) -> None:
        """Make room for this many levels in each column."""
        self.categorical, self.levels = categorical, self.levels.widened(counts)
        self.encoder.scales[categorical] = -1

    def restart(self, cells: Array, y: Array) -> None:
        """Take the scales from some rows, and start a network on them."""
        n_features, n_outputs = cells.shape[1], self.target_scales.shape[1]
        sizes = (
            self.max_units,
            self.transfer.n_params(n_features),
            n_outputs,
            n_features,
        )
        self.network = FilteredNetwork.empty(self.solver, *sizes)
        self.levels = Levels.empty(self.levels.starts, self.max_units + n_outputs)
        self.encoder = StreamEncoder.fit(cells, self.categorical)
        self.extrapolation = Extrapolation.levelling_off(
            cells, np.arange(len(cells)), ~self.categorical
        )
        self.running, self.age = noise.start_running(n_outputs), 0
        if not self.is_classifier:
            origins, scales = robust_scales(y)
            scales = np.maximum(scales, _least_scales(origins))
            self.target_scales = np.array([origins, scales])

    def _period(self) -> int:
        return _PERIOD if self.age >= _MEMORY else _EARLY_PERIOD

    def is_one_step(self, n_rows: int) -> bool:
        """Tell whether one call of the kernel, which nothing interrupts, learns these."""
        left = self._period() - self.n_rows % self._period()
        return n_rows == 1 < left and self.age >= _MEMORY and self.statistical

    def learn(self, cells: Array, targets: Array, is_shuffled: bool = False) -> None:
        """Learn rows in order. Those of a shuffled table need no watch on their scales."""
        if np.count_nonzero(targets[:, -1]) < len(targets):
            cells, targets = cells[targets[:, -1] > 0], targets[targets[:, -1] > 0]
        if np.count_nonzero(self.blank):
            self.blank = self.blank & np.isnan(cells).all(axis=0)
        done = 0
        while done < len(cells):
            period = self._period() if self.n_rows > 3 or self.has_scales else 1
            count = min(len(cells) - done, period - self.n_rows % period)
            start = self.n_rows % _MEMORY
            places = slice(start, start + count)
            self.memory[places] = cells[done : done + count]
            self.targets[places] = targets[done : done + count]
            self._filter(self.n_rows, count)
            self.n_rows, done = self.n_rows + count, done + count
            scales, n_units = self.target_scales[1], len(self.network.units)
            unit = float(scales[0]) if len(scales) == 1 else 1.0
            for error in self.scores[places, 0].tolist():
                self.history.record(error * unit * unit, n_units)
            if not self.n_rows % period:
                if not is_shuffled:
                    self._check_scales()
                if not self.encoder.scales.all():
                    latest = self.memory[self._recent(self.n_rows, _PERIOD)]
                    self._reset_ranges(self.encoder.scale_new_columns(latest), latest)

    def _recent(self, number: int, count: int) -> Array:
        """Return the ring's places of the rows before this number, oldest first."""
        return np.arange(max(0, number - count), number) % _MEMORY

    def _relearn(self, count: int) -> None:
        for number in range(self.n_rows - count, self.n_rows, _EARLY_PERIOD):
            self._filter(number, min(count, _EARLY_PERIOD))

    def _is_lost(self) -> bool:
        """Tell whether the target has left its scale, or has just begun to vary."""
        places = self._recent(self.n_rows, _PERIOD)
        errors, (origins, scales) = self.scores[places, 0], self.target_scales
        if errors.max() < _LOST:
            return False
        latest = self.targets[places, :-1]
        begins = (scales <= _least_scales(origins)) & (latest != origins)
        is_off = self.network.noise.max() > _LOST and np.median(errors) > _LOST
        return bool(begins.any() or (is_off and self.age >= _MEMORY // 2))

    def _check_scales(self) -> None:
        """Start again, or scale columns anew, if the scales no longer suit the rows."""
        n_rows = self.n_rows
        warming = n_rows <= _MEMORY and n_rows.bit_count() == 1 and not self.has_scales
        if warming or self._is_lost():
            places = self._recent(n_rows, _MEMORY if warming else _MEMORY // 4)
            floors = self.running[noise.FLOOR]
            self.restart(self.memory[places], self.targets[places, :-1])
            self.running[noise.FLOOR] = floors
            self._relearn(len(places))
        elif self.age >= _MEMORY and not n_rows % _MEMORY:
            columns = self.encoder.scale_moved_columns(self.memory)
            if len(columns):
                self._reset_ranges(columns, self.memory[_MEMORY // 2 :])
                self.network.forget(_RESCALED)
                self._relearn(_MEMORY // 2)

    def _reset_ranges(self, columns: Array, cells: Array) -> None:
        if len(columns):
            values = np.vstack([cells, self.encoder.origins])[:, columns]
            self.extrapolation.lows[columns] = np.fmin.reduce(values)
            self.extrapolation.highs[columns] = np.fmax.reduce(values)

    def _filter(self, number: int, count: int) -> None:
        """Learn rows of the ring, up to the end of a period, and review the network there."""
        is_compiled = type(self.transfer) is Biradial
        if count > 1 and not (is_compiled and self.statistical):
            for each in range(number, number + count):
                self._filter(each, 1)
            return
        network, ranges, period = self.network, self.extrapolation, self._period()
        places = slice(number % _MEMORY, number % _MEMORY + count)
        features = self.encoder.transform(self.memory[places])
        if not self.statistical and not network.gains.all():
            recent = self._evidence(number + 1, min(self.age + 1, 3 * _PERIOD))
            growth.grow_by_distance(
                network, self.transfer, recent, self.age, self._rng(number)
            )
        kalman.learn(
            self.memory[places],
            features,
            self.targets[places],
            self.encoder.scales,
            self.target_scales,
            (ranges.lows, ranges.highs),
            network.arrays,
            self.levels.arrays,
            self.running,
            _NOT_GIVEN if is_compiled else self._linearize(features[0]),
            self.age,
            self.agility,
            self.is_classifier,
            self.scores[places],
        )
        self.age += count
        if not (number + count) % period:
            self._review(number + count)

    def _rng(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, number, self.age])

    def _review(self, number: int) -> None:
        """Forget if the function has changed, and add or remove a unit if the tests say so."""
        network = self.network
        latest = self.scores[self._recent(number, min(self.age, _PERIOD)), 1]
        if np.count_nonzero(latest > _CHANGE) > 0.75 * _PERIOD:
            network.forget(min(1.0, float(network.noise.mean()) * latest.mean()))
        may_grow = latest.max() > growth.SURPRISE / len(network.noise)
        may_grow = may_grow and not network.gains.all()
        may_shrink = not number % _PRUNING_PERIOD
        is_fixed = not self.statistical or self.agility < _SETTLED
        if is_fixed or not (may_grow or may_shrink):
            return
        recent = self._evidence(number, min(self.age, _MEMORY))
        if may_shrink:
            growth.shrink(network, recent.units, self.age)
        if may_grow:
            sites = np.argsort(-latest, kind="stable")[:_N_SITES] - len(latest)
            state = (network, self.levels, self.transfer, recent, sites)
            categories = np.flatnonzero(self.categorical)
            growth.grow_statistically(*state, categories, self.age, self._rng(number))

    def _evidence(self, number: int, count: int) -> growth.Evidence:
        places = self._recent(number, count)
        cells, y = self.memory[places], self.targets[places, :-1]
        weights = self.targets[places, -1:]
        weights = weights / (self.running[noise.MEAN_WEIGHT, 0] or weights.mean())
        raw, units, features = self.evaluate(cells, np.float32)
        if self.is_classifier:
            n_classes = max(2, raw.shape[1])
            shares = LogLoss(n_classes).predict(raw)[:, -raw.shape[1] :]
            errors = (y == np.arange(n_classes)[-raw.shape[1] :]) - shares
            curvatures = weights * shares * (1 - shares)
        else:
            errors = (y - self.target_scales[0]) / self.target_scales[1] - raw
            bounds = 1.5 * self.outlier_bounds()
            errors, curvatures = (
                np.minimum(np.maximum(errors, -bounds), bounds),
                weights,
            )
        return growth.Evidence(cells, features, units, weights * errors, curvatures)

    def outlier_bounds(self) -> Array:
        """Return each output's greatest standardised error that counts in full."""
        variances = enumerate(self.network.noise.tolist())
        return np.sqrt([noise.error_bound(self.running, *each) for each in variances])

    def _linearize(self, features: Array) -> tuple[Array, Array]:
        """Return the units' outputs for one row, and their derivatives."""
        network = self.network
        shapes = network.split(network.params)[0]
        outputs, slopes = np.zeros(len(shapes)), np.zeros(shapes.shape)
        if len(units := network.units):
            found, vjp = self.transfer.forward(shapes[units], features[None])
            outputs[units], slopes[units] = found[0], vjp(np.ones(found.shape))
        return outputs, slopes

    def evaluate(self, cells: Array, dtype: type = float) -> tuple[Array, Array, Array]:
        """Return the raw outputs, the units' outputs after their gates, and the features."""
        cells = np.array(cells, float, order="C")  # Another layout would compile anew.
        network, features = self.network, self.encoder.transform(cells)
        outputs = np.zeros((len(cells), self.max_units))
        if len(units := network.units):
            shapes: Array = network.split(network.params)[0][units].astype(dtype)
            outputs[:, units] = self.transfer.forward(shapes, features.astype(dtype))[0]
        raw = np.empty((len(cells), len(network.noise)))
        state = (self.encoder.scales, network.arrays, self.levels.arrays)
        forward.predict(cells, features, *state, outputs, raw)
        return raw, outputs, features

    def raw(self, cells: Array) -> Array:
        """Return the standardised target, or a classifier's logits."""
        ranges, encoder = self.extrapolation, self.encoder
        if (
            len(cells) == 1
            and type(self.transfer) is Biradial
            and not len(ranges.columns)
        ):
            raw, row = np.empty((1, len(self.network.noise))), np.array(cells, float)
            scaling = (
                ranges.lows,
                ranges.highs,
                encoder.origins,
                encoder.scales,
                encoder.places,
            )
            forward.predict_row(
                row, *scaling, self.network.arrays, self.levels.arrays, raw
            )
            return raw
        network = SimpleNamespace(predict=lambda inside: self.evaluate(inside)[0])
        return ranges.apply(network, np.asarray, cells)

    def predict(self, cells: Array) -> Array:
        """Return the target, or a classifier's logits."""
        raw = self.raw(cells)
        if self.is_classifier:
            return raw
        values = raw * self.target_scales[1] + self.target_scales[0]
        return np.maximum(values, self.running[noise.FLOOR])

    def deviations(self, cells: Array) -> Array:
        """Return the standard deviation of the target about the prediction."""
        network, scales = self.network, self.encoder.scales
        inside = np.ascontiguousarray(self.extrapolation.clip(cells), float)
        variances = np.zeros((len(cells), len(network.noise)))
        state = (scales, network.arrays, self.levels.arrays)
        rows = zip(inside, self.encoder.transform(inside), variances, strict=True)
        for row, features, out in () if network.is_lms else rows:
            given = self._linearize(features)
            forward.predict_variances(row, features, *state, *given, out)
        past = np.fmax(abs(cells - inside), 0)[:, scales > 0]
        with np.errstate(over="ignore"):
            past = np.minimum(_UNSEEN_SLOPE * past / scales[scales > 0], 1e50)
        variances += network.noise + np.square(past).sum(axis=1, keepdims=True)
        return np.sqrt(variances) * self.target_scales[1]
