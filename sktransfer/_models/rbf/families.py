"""What the networks of one hidden layer share, and the default's blend of several kinds."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from ..._runtime.checks import is_auto
from ..._runtime.progress import Report
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.driver import Candidate, Family
from ..._training.objective import Data, Trainee
from ..._training.plan import Effort, Plan, Recipe, check_size, make_plan
from ..._training.search import Search
from ..constraints import Constraints
from .blended import Blended
from .boosted import BoostedBoxes, added
from .boosting import Boosting
from .monotone import constrain
from .network import Network, average
from .oblique import ObliqueBoxes
from .ridges import DeepRidges, Ridges
from .start import grow, start_kind
from .steps import CompiledRun

#: Ridges win where rows are few and features many, boosted boxes where thresholds on a
#: few columns decide, oblique boxes where the surface curves in many, and deep ridges
#: where many rows show a fine pattern. Only the first two can be constrained.
KINDS: tuple[Any, ...] = (Ridges, BoostedBoxes, ObliqueBoxes, DeepRidges)
# From the third stage on, each multiplies a network's units by this.
_GROWTH = 1.3
# A kind with less weight is not worth its time in training and in predicting.
_LEAST_WEIGHT = 0.08
# A given number of units is shared among kinds only as far as one is left this many.
_USEFUL_UNITS = 64


@dataclass
class OneLayer(Family):
    """The estimator's parameters, any of which may be "auto"."""

    stand_ins: Array
    effort: Effort
    constraints: Constraints
    _: KW_ONLY
    n_units: Any = "auto"
    n_networks: Any = "auto"
    solver: str = "auto"
    alpha: Any = "auto"
    max_iter: Any = "auto"
    dropout: Any = "auto"
    linear: bool = True
    frozen: bool = False

    @cached_property
    def recipe(self) -> Recipe:
        """The sizes that "auto" stands for."""
        recipe = Recipe.of(self.data, self.effort)
        if not self.constraints.is_additive:
            return recipe
        # A large tree would cut its one column too finely, so take more and smaller ones.
        units = min(recipe.tree_units, 3)
        n_trees = round(recipe.first_trees * (recipe.tree_units / units) ** 0.5)
        return recipe._replace(tree_units=units, first_trees=n_trees)

    def candidates(self) -> list[Candidate]:
        return []

    def holds_out(self) -> bool:
        return is_auto(self.alpha) or is_auto(self.max_iter)

    def plan(self, model: Any) -> Plan:
        names = ("solver", "alpha", "max_iter", "dropout", "effort")
        options = {name: getattr(self, name) for name in names}
        return make_plan(model, self.data, **options, run_type=CompiledRun)

    def join(self, networks: list[Any], weights: Array) -> Any:
        return average(networks, weights)

    def _check_units(self, count: int, least: int, per_unit: int) -> None:
        """Refuse a given number of units that is too small for the networks, or too large."""
        if is_auto(self.n_units):
            return
        if self.n_units < count * least:
            raise ValueError(
                f"n_units={self.n_units} is too few for {count} network(s) of {least} "
                "transfer function(s). Raise n_units, or lower n_networks."
            )
        most = min(self.n_units, count * len(self.data))
        check_size(most * (per_unit + len(self.data.baseline)), "n_units")


@dataclass
class Blend(OneLayer):
    """Networks of several kinds, to which the user's networks are dealt in turn."""

    def candidates(self) -> list[Candidate]:
        kinds = KINDS if self.constraints.are_free else KINDS[:2]
        gains = dict(zip(KINDS[2:], self.effort.least_gains, strict=True))
        count = len(kinds) * (self.recipe.n_networks if is_auto(self.n_units) else 1)
        if not is_auto(self.n_networks):
            count, gains = self.n_networks, {}
        self._check_units(1 if gains else count, 1, len(self.stand_ins) + 1)
        return [
            Candidate(
                kind.name,
                len(range(i, count, len(kinds))),
                partial(self._start, kind),
                gains.get(kind, 0.0),
                kind is Ridges,
            )
            for i, kind in enumerate(kinds[:count])
        ]

    @cached_property
    def _most_units(self) -> int:
        """The size that one network may grow to."""
        if is_auto(self.n_units):
            return self.recipe.most_units
        share = max(min(self.n_units, _USEFUL_UNITS), self.n_units // 2)
        share = share if is_auto(self.n_networks) else self.n_units // self.n_networks
        return min(share, len(self.data))

    def _start(
        self, kind: Any, _: int, data: Data, rows: Array, rng: np.random.Generator
    ) -> Any:
        if kind is BoostedBoxes:
            return BoostedBoxes.empty(data.baseline)
        size = min(self.recipe.first_units, self._most_units)
        network = start_kind(
            kind,
            size,
            data,
            rows,
            self.stand_ins,
            rng,
            self.constraints,
            linear=self.linear,
        )
        return constrain(
            replace(network, frozen=self.frozen), self.constraints.directions
        )

    def _grow(self, trainee: Trainee, size: int) -> None:
        if size > trainee.model.n_units:
            trainee.model = grow(trainee, size, self.constraints)
            trainee.params = trainee.model.params

    def plan(self, model: Any) -> Plan:
        if isinstance(model, BoostedBoxes):
            most = (
                None
                if is_auto(self.n_units)
                else min(self._most_units, self.n_units - self._most_units)
            )
            recipe = self.recipe if self.constraints.are_free else self.recipe.slowed()
            return Boosting(self.data, self.constraints, recipe, most).plan()
        plan = OneLayer.plan(replace(self, solver="adam"), model)

        def grow_and_train(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            for trainee in trainees:
                size = self.recipe.first_units * _GROWTH ** (trainee.stage - 2)
                self._grow(trainee, min(round(size), self._most_units))
            return plan.solver(trainees, length, workers, report)

        return replace(plan, solver=grow_and_train)

    def select(self, searches: list[Search], weights: Array) -> Array:
        """Keep the kinds of most weight that fit in `n_units`, and fill that number up."""
        is_smooth = [isinstance(own.best[0].model, Network) for own in searches]
        main = int(np.argmax(weights * is_smooth))
        sizes = [
            sum(t.model.n_units for t in own.best[: own.n_networks]) for own in searches
        ]
        room = np.inf if is_auto(self.n_units) else self.n_units
        kept = np.zeros(len(weights), bool)
        for k in dict.fromkeys([main, *np.argsort(-weights).tolist()]):
            is_wanted = (
                k == main or weights[k] >= _LEAST_WEIGHT or not is_auto(self.n_networks)
            )
            if is_wanted and sizes[k] <= room:
                kept[k], room = True, room - sizes[k]
        if not is_auto(self.n_units):
            first = searches[main].best[0]
            self._grow(first, min(first.model.n_units + room, len(self.data)))
        return kept

    def join(self, networks: list[Any], weights: Array) -> Any:
        is_smooth = np.array([isinstance(network, Network) for network in networks])
        shares, zero = weights / weights.sum(), np.zeros(1)
        smooth = average(list(compress(networks, is_smooth)), shares[is_smooth])
        smooth = smooth.rescaled(shares[is_smooth].sum(), zero)
        boxes = [
            networks[k].rescaled(shares[k], zero) for k in np.flatnonzero(~is_smooth)
        ]
        return Blended(smooth, added(boxes)) if boxes else smooth
