"""The candidates of a BiradialRBF estimator: a blend, or a fitted one."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.checks import is_auto
from ..._runtime.progress import Report, Silence
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.driver import Candidate, Family, train
from ..._training.objective import Data, Trainee
from ..._training.plan import EFFORTS, Effort, Plan, check_size, make_plan
from .forecast import Amounts, favouring_recent
from .imputation import Imputer
from .kinds import Kind
from .monotone import constrain
from .nested import NestedBoxes
from .network import Network, average
from .oblique import ObliqueBoxes
from .ridges import DeepRidges, Ridges
from .sparse import SparseBoxes
from .start import grow, start_kind
from .steps import CompiledRun

#: Oblique boxes win where the surface curves in many columns, sparse boxes where
#: thresholds on a few decide, ridges where rows are few and features many, and deep
#: ridges where many rows show a fine pattern.
KINDS: tuple[type[Kind], ...] = (ObliqueBoxes, NestedBoxes, Ridges, DeepRidges)
#: The kinds where units are dear: their number is given, or each feeds many outputs. A
#: box with edges of its own does more.
COUNTED_KINDS: tuple[type[Kind], ...] = (ObliqueBoxes, SparseBoxes, Ridges)
#: The kinds that can be held monotone.
MONOTONE_KINDS: tuple[type[Kind], ...] = (SparseBoxes, Ridges)
#: A network of "auto" size has this many units at most, before it grows.
AUTO_UNITS = 128
# And it has this many at least.
_FEWEST_UNITS = 12
# More networks are averaged on a table with fewer rows than this.
_FEW_ROWS = 6000
# With more outputs than this the readout sets the time, so each row counts as several.
_FEW_OUTPUTS = 16
# A blend's networks start with this many units for a number, and for classes at least.
_FIRST_UNITS = {False: 40, True: 64}
# From the third stage on, each multiplies their units by this.
_GROWTH = 1.3
# They stop growing at this many units per root of the rows.
_UNITS_PER_ROOT = 2.0
# A kind with less weight is not worth its time in training and in predicting.
_LEAST_WEIGHT = 0.12
# With fewer rows than this, the held-out ones cannot show that oblique boxes are needless.
_SURE_ROWS = 2000
_IMPUTER_ROWS = 4000


@dataclass
class OneLayer(Family):
    """The estimator's parameters, any of which may be "auto"."""

    stand_ins: Array
    effort: Effort
    _: KW_ONLY
    n_units: Any = "auto"
    n_networks: Any = "auto"
    solver: str = "auto"
    alpha: Any = "auto"
    max_iter: Any = "auto"
    dropout: Any = "auto"
    linear: bool = True
    frozen: bool = False
    #: For each feature 1 if the output must rise with it, -1 if it must fall, or 0.
    directions: Array = field(default_factory=lambda: np.zeros(0))

    def holds_out(self) -> bool:
        return is_auto(self.alpha) or is_auto(self.max_iter)

    def plan(self, model: Network) -> Plan:
        names = ("solver", "alpha", "max_iter", "dropout", "effort")
        options = {name: getattr(self, name) for name in names}
        return make_plan(model, self.data, **options, run_type=CompiledRun)

    def join(self, networks: list[Network], weights: Array) -> Network:
        return average(networks, weights)

    def _per_kind(self) -> int:
        """Return how many networks of one kind "auto" averages."""
        work = len(self.data) * max(1, len(self.data.baseline) / _FEW_OUTPUTS)
        return self.effort.n_networks[work >= _FEW_ROWS]

    def _sizes(
        self, count: int, size: float, per_unit: int, least: int = 1
    ) -> list[int]:
        """Return the units in each network. "auto" makes `count` networks of `size`."""
        count = count if is_auto(self.n_networks) else self.n_networks
        size = max(round(size * self.effort.width), least)
        total = count * size if is_auto(self.n_units) else self.n_units
        if total < count * least:
            raise ValueError(
                f"n_units={total} is too few for {count} network(s) of {least} "
                "transfer function(s). Raise n_units, or lower n_networks."
            )
        sizes = [total // count + (k < total % count) for k in range(count)]
        sizes = [min(size, max(len(self.data), least)) for size in sizes]
        check_size(sum(sizes) * (per_unit + len(self.data.baseline)), "n_units")
        return sizes


@dataclass
class Blend(OneLayer):
    """Networks of several kinds, to which the user's networks are dealt in turn."""

    kinds: tuple[type[Kind], ...]

    def candidates(self) -> list[Candidate]:
        n_kinds, per_kind = len(self.kinds), self._per_kind()
        if not is_auto(self.n_units):
            per_kind = max(1, self.n_units // (n_kinds * AUTO_UNITS))
        count, per_unit = n_kinds * per_kind, len(self.stand_ins) + 1
        sizes = self._sizes(count, self._first_size(), per_unit)
        options: Any = {"linear": self.linear, "tree_rows": self.effort.tree_rows}

        def start(i: int, k: int, rows: Array, rng: np.random.Generator) -> Network:
            kind = self.kinds[i]
            size = sizes[k * n_kinds + i] * kind.width
            network = start_kind(
                kind, size, self.data, rows, self.stand_ins, rng, **options
            )
            return constrain(replace(network, frozen=self.frozen), self.directions)

        return [
            Candidate(
                kind.name,
                len(sizes[i::n_kinds]),
                partial(start, i),
                self._least_gain(kind),
            )
            for i, kind in enumerate(self.kinds[: len(sizes)])
        ]

    def _least_gain(self, kind: type[Kind]) -> float:
        """Return a candidate's `least_gain`. Given sizes are always trained."""
        is_large = len(self.data) >= _SURE_ROWS
        gains = {
            ObliqueBoxes: self.effort.oblique_gain * is_large,
            DeepRidges: self.effort.deep_gain,
        }
        return gains.get(kind, 0.0) if self.least_weight() else 0.0

    def _first_size(self) -> float:
        # On few rows width steadies a classifier. On many it is left to growth.
        has_classes, n_rows = self.data.loss.has_classes, len(self.data)
        wide = has_classes * AUTO_UNITS * min(1, (2000 / n_rows) ** 0.5)
        return min(max(_FIRST_UNITS[has_classes], wide), _FEWEST_UNITS + n_rows / 3)

    def plan(self, model: Network) -> Plan:
        plan = OneLayer.plan(replace(self, solver="adam"), model)
        most = _UNITS_PER_ROOT * len(self.data) ** 0.5

        def enlarge(trainee: Trainee) -> None:
            size = min(self._first_size() * _GROWTH ** (trainee.stage - 2), most)
            size = round(size * self.effort.width) * trainee.model.transfers[0].width
            if trainee.stage > 2 and size > trainee.model.n_units:
                grown = grow(trainee, size, self.effort.tree_rows)
                trainee.model = constrain(grown, self.directions)
                trainee.params = trainee.model.params

        def grow_and_train(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            list(workers.map(enlarge, trainees))
            return plan.solver(trainees, length, workers, report)

        return replace(plan, solver=grow_and_train) if is_auto(self.n_units) else plan

    def join(self, networks: list[Network], weights: Array) -> Network:
        # A filled value would carry a constrained feature to other inputs of the units.
        rows = self.data.X[:: -(-len(self.data) // _IMPUTER_ROWS)]
        imputer = None if self.directions.any() else Imputer.fit(rows, self.stand_ins)
        return replace(average(networks, weights), imputer=imputer)

    def least_weight(self) -> float:
        return _LEAST_WEIGHT * (is_auto(self.n_units) and is_auto(self.n_networks))

    def forecaster(self, clock: Array, given: Data | None) -> Any:
        # Sparse boxes test few columns each, so they still hold where the future brings
        # new combinations of values. There a single network of them is erratic.
        if not (is_auto(self.n_units) and self.data.sample):
            return None
        # One late period would stop them too early, so they hold out scattered times.
        data = replace(self.data, sample=replace(self.data.sample, times=None))
        if amounts := Amounts.of(data):
            data, given = (
                amounts.as_multiples(data),
                given and amounts.as_multiples(given),
            )
        family = replace(
            self,
            data=favouring_recent(data, clock),
            effort=EFFORTS["quick"],  # More effort for each gains little.
            kinds=(NestedBoxes,),
            n_networks=self.effort.n_networks[0] + 2,
        )
        network = train(family, given, Silence()).model
        return amounts.around(network) if amounts else network


@dataclass
class Resumed(OneLayer):
    """A fitted network, which goes on training as one. `alpha` is a number."""

    network: Network

    def holds_out(self) -> bool:
        return False  # The network may have seen any of the rows.

    def candidates(self) -> list[Candidate]:
        return [Candidate("", 1, lambda *_: replace(self.network, frozen=self.frozen))]

    def plan(self, model: Network) -> Plan:
        is_blend = isinstance(model.transfers[0], Kind)
        solver = "adam" if is_blend and self.solver == "auto" else self.solver
        plan = OneLayer.plan(replace(self, solver=solver), model)
        if is_blend and plan.name == "least_squares":
            raise ValueError(
                'solver="least_squares" cannot go on from a blend. Use "lbfgs" or '
                '"adam", or name a transfer and fit afresh.'
            )
        length = plan.final_length if plan.fixed_length else plan.stage_length
        # Its one stage trains nothing, so that validation rows can keep the old network.
        return replace(
            plan,
            solver=lambda *_: [],
            alphas=plan.alphas[:1],
            final_length=length,
            fixed_length=True,
        )
