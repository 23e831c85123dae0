"""Everything that IncNet remembers, and what it does with each row."""

from dataclasses import dataclass, field

import numpy as np

from ..._runtime.storage import Record
from ..._runtime.typing import Array
from ..._training.losses import LogLoss
from ...transfer import Transfer
from . import growth
from .inputs import StreamEncoder, robust_scale
from .network import FilteredNetwork

# The rows kept as evidence. Until there are this many, the scales are taken afresh,
# and the rows learned again, each time that their number doubles.
_MEMORY = 256
# Growth is considered once in this many rows, at first more often, at this many sites.
_PERIOD, _EARLY_PERIOD, _N_SITES = 16, 4, 4
_PRUNING_PERIOD = 4 * _PERIOD
# The process noise per row and parameter is this many times R, up to this much.
_DRIFT_PER_NOISE, _MAX_DRIFT = 5.0, 1e-5
# The rows that the running means of the noise and of a unit's activity reach back.
_NOISE_ROWS, _ACTIVITY_ROWS = 200, 2000
# When most of a period's rows have an e^2 / R_y this high, the function has changed.
_CHANGE = 3.0
# A noise this far above the target's first variance means that its scale has changed.
_LOST = 25.0
_HISTORY_POINTS = 512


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

    A classifier's target is one-hot, or for two classes one 0 or 1.

    Attributes
    ----------
    memory, targets, surprises : ndarray of _MEMORY rows
        The latest rows, in a ring: their cells, their targets with their weight last,
        and their e^2 / R_y.
    n_rows : int
        The rows learned so far.
    age : int
        The rows that the present network has learned.
    has_scales : bool
        Whether the scales came from a whole table, and need no warming up.
    agility : float
        Scales the process noise.
    """

    max_units: int
    statistical: bool
    is_classifier: bool
    seed: int
    encoder: StreamEncoder
    network: FilteredNetwork
    centers: Array
    scales: Array
    memory: Array
    targets: Array
    surprises: Array
    history: History
    n_rows: int = 0
    age: int = 0
    has_scales: bool = False
    agility: float = 1.0

    @classmethod
    def begin(
        cls,
        transfer: Transfer,
        solver: str,
        categorical: Array,
        n_outputs: int,
        *,
        max_units: int,
        statistical: bool,
        is_classifier: bool,
        seed: int,
    ) -> "Stream":
        """Return a stream before its first row."""
        memory = np.zeros((_MEMORY, len(categorical)))
        return cls(
            max_units,
            statistical,
            is_classifier,
            seed,
            StreamEncoder.fit(memory[:1], categorical),
            FilteredNetwork.empty(transfer, solver, len(categorical), n_outputs),
            np.zeros(n_outputs),
            np.ones(n_outputs),
            memory,
            np.zeros((_MEMORY, n_outputs + 1)),
            np.zeros(_MEMORY),
            History(),
        )

    def restart(self, cells: Array, y: Array) -> None:
        """Take the scales from some rows, and start a network on them."""
        old = self.network
        self.encoder = StreamEncoder.fit(cells, self.encoder.categorical)
        self.network = FilteredNetwork.empty(
            old.transfer, old.solver, old.n_features, y.shape[1]
        )
        self.network.widen(self.encoder.width)
        self.age = 0
        if not self.is_classifier:
            self.centers, scales = np.array(list(map(robust_scale, y.T))).T.copy()
            self.scales = np.maximum(scales, 1e-12 * abs(self.centers) + 1e-100)

    def learn(self, cells: Array, targets: Array) -> None:
        """Learn rows in order. A row of `targets` ends with the row's weight."""
        for row, target in zip(cells, targets, strict=True):
            place = self.n_rows % _MEMORY
            self.memory[place], self.targets[place] = row, target
            self.n_rows += 1
            n_rows = self.n_rows
            warming = (
                n_rows <= _MEMORY and not n_rows & (n_rows - 1) and not self.has_scales
            )
            lost = not n_rows % _PERIOD and self.network.noise.max() > _LOST
            error = self._step(n_rows) if n_rows > 1 or self.has_scales else 0.0
            if warming or (lost and self.age >= _MEMORY // 2):
                places = self._recent(n_rows, _MEMORY if warming else _MEMORY // 4)
                self.restart(self.memory[places], self.targets[places, :-1])
                for number in range(n_rows - len(places) + 1, n_rows + 1):
                    self._step(number)
            self.history.record(error, self.network.n_units)

    def _recent(self, number: int, count: int) -> Array:
        """Return the ring's places of the rows up to one, oldest first."""
        return np.arange(max(0, number - count), number) % _MEMORY

    def _scaled(self, y: Array) -> Array:
        return (y - self.centers) / self.scales

    def _step(self, number: int) -> float:
        """Learn the row with this number, from 1, and return its squared error before."""
        place, network = (number - 1) % _MEMORY, self.network
        cells, target = self.memory[place : place + 1], self.targets[place]
        rows, is_new = self.encoder.transform(cells)
        if is_new:
            self.encoder.admit(cells[0])
            network.widen(self.encoder.width)
            rows = self.encoder.transform(cells)[0]
        self.age += 1
        if not self.statistical and network.n_units < self.max_units:
            recent, errors, _ = self._evidence(number, 3 * _PERIOD)
            growth.grow_by_distance(network, recent, errors[-1], self.age, self._rng())
        drift = self.agility * min(_MAX_DRIFT, _DRIFT_PER_NOISE * network.noise[0])
        rates = (1 / min(self.age / 4 + 8, _NOISE_ROWS), 1 / _ACTIVITY_ROWS, drift)
        is_lms = network.solver == "lms"
        settings = np.array((self.is_classifier, is_lms, target[-1], *rates))
        error, self.surprises[place] = network.learn(
            rows[0], self._scaled(target[:-1]), settings
        )
        if not self.age % (_PERIOD if self.age > _MEMORY else _EARLY_PERIOD):
            self._review(number)
        scale = float(self.scales[0]) if len(self.scales) == 1 else 1.0
        return error * scale * scale

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.n_rows, self.age])

    def _evidence(self, number: int, count: int) -> tuple[Array, Array, Array]:
        """Return recent rows encoded, and the loss's slope and curvature in their outputs."""
        places = self._recent(number, min(count, self.age))
        rows = self.encoder.transform(self.memory[places])[0]
        raw, y = self.network.predict(rows), self._scaled(self.targets[places, :-1])
        if not self.is_classifier:
            bound = 6 * np.sqrt(self.network.noise)
            return rows, np.clip(y - raw, -bound, bound), np.ones_like(y)
        shares = LogLoss(max(2, y.shape[1])).predict(raw)[:, -y.shape[1] :]
        weights = self.targets[places, -1:]
        return rows, weights * (y - shares), weights * shares * (1 - shares)

    def _review(self, number: int) -> None:
        network = self.network
        latest = self.surprises[self._recent(number, min(self.age, _PERIOD))]
        if np.count_nonzero(latest > _CHANGE) > 0.75 * _PERIOD:
            network.forget(min(1.0, float(network.noise.mean()) * latest.mean()))
        is_full = network.n_units >= self.max_units
        sites = np.argsort(-latest, kind="stable")[:_N_SITES]
        is_surprising = latest[sites] > growth.SURPRISE / len(network.noise)
        sites = sites[is_surprising] - len(latest)  # Counted from the newest row.
        may_grow, may_shrink = (
            len(sites) and not is_full,
            not self.age % _PRUNING_PERIOD,
        )
        if not self.statistical or not (may_grow or may_shrink):
            return
        rows, errors, curvatures = self._evidence(number, _MEMORY)
        if may_grow:
            growth.grow_statistically(
                network, rows, errors, curvatures, sites, self.age, self._rng()
            )
        if may_shrink:
            growth.shrink(network, rows, self.age, is_full=is_full)

    def predict(self, cells: Array) -> Array:
        """Return the target, or a classifier's logits."""
        rows = self.encoder.transform(cells)[0]
        return self.network.predict(rows) * self.scales + self.centers

    def deviations(self, cells: Array) -> Array:
        """Return the standard deviation of the target about the prediction."""
        variances = self.network.uncertainty(self.encoder.transform(cells)[0])
        return np.sqrt(variances + self.network.noise) * self.scales
