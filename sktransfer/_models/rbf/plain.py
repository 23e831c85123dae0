"""Networks of the transfer functions that the user named."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from ..._runtime.checks import is_auto
from ..._runtime.progress import Report, quiet
from ..._runtime.threads import Workers, serial_openmp
from ..._runtime.typing import Array
from ..._training.driver import Candidate
from ..._training.objective import Data, Trainee, draw_rows
from ..._training.plan import Plan, check_size
from ..._training.search import Search
from ...transfer import Transfer
from ...transfer._base import fill_missing
from ...transfer._fan_in import FanIn
from .families import OneLayer
from .monotone import constrain
from .network import Network
from .start import COVERAGE, SAMPLE_ROWS, assemble, grow

# A network of "auto" size has this many units at most.
_MOST_UNITS = 128
# Networks of "auto" size have this many units each, and then as many as they can afford.
_FEWEST_UNITS = 8
# Together they can afford the time of this many biradial parameters, which is near a blend's.
_BUDGET = 9000
# On more rows than this they start smaller, and grow during the search.
_GROWING_ROWS = 1500
# They start with this share of their units at least.
_LEAST_SHARE = 0.35
# A stage multiplies their units by this.
_GROWTH = 1.35
# It does so if the stage before it took this share off the objective.
_LEAST_GAIN = 0.02
# Narrow units are tried where broad ones leave this share of a constant's held-out loss.
_UNLEARNED = 0.9
# Local ones then have this `COVERAGE`.
_NARROW_COVERAGE = 0.015
# Functions of a weighted sum are this many times as steep.
_NARROW_STEEPNESS = 50.0
# k-means sees this many rows per centre.
_ROWS_PER_CENTER = 20


def cluster(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` k-means centres, or fewer if there are fewer distinct points."""
    points = np.unique(points.astype(float).round(3), axis=0)
    if count >= len(points):
        return rng.permutation(points)
    model = KMeans(count, n_init=1, max_iter=10, random_state=rng.integers(2**31))
    with serial_openmp():
        return model.fit(points).cluster_centers_


def start_network(
    transfers: Sequence[Transfer],
    n_units: int,
    data: Data,
    stand_ins: Array,
    rng: np.random.Generator,
    *,
    linear: bool,
    frozen: bool,
    narrow: bool = False,
) -> Network:
    """Return a network of transfer functions, placed by k-means."""
    rows = draw_rows(data.weights, max(SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    sample = rng.permutation(points)[:SAMPLE_ROWS]
    coverage, groups = _NARROW_COVERAGE if narrow else COVERAGE, []
    for k, own in enumerate(np.array_split(centers, len(transfers))):
        params = transfers[k].initialize(own, sample, coverage, rng)
        is_steep = narrow and isinstance(transfers[k], FanIn)
        groups.append(
            (transfers[k], params * _NARROW_STEEPNESS if is_steep else params)
        )
    return assemble(groups, sample, data, stand_ins, linear=linear, frozen=frozen)


@dataclass
class Plain(OneLayer):
    """Networks of the transfer functions that the user named, started by k-means."""

    transfers: Sequence[Transfer]

    def _counted(self, share: float = 1.0) -> list[int]:
        """Return the units in each network. "auto" spends a share of the budget."""
        counts = [one.n_params(len(self.stand_ins)) for one in self.transfers]
        cost = np.dot(counts, [one._cost for one in self.transfers]) / len(counts)
        if is_auto(self.n_units):
            count = min(self.recipe.n_networks, 1 + self.effort.n_networks[0]) + 1
        else:
            count = max(1, self.n_units // _MOST_UNITS)
        # More networks than usual, by the user's choice or effort, take more time.
        budget = _BUDGET / np.clip(count if is_auto(self.n_networks) else 1, 2, 3)
        size = min(_MOST_UNITS, share * (_FEWEST_UNITS + budget / max(cost, 1)))
        count = count if is_auto(self.n_networks) else self.n_networks
        least = len(self.transfers)
        self._check_units(count, least, max(1, *counts))
        total = (
            count * max(round(size * self.effort.width), least)
            if is_auto(self.n_units)
            else self.n_units
        )
        sizes = [
            min(len(range(k, total, count)), max(len(self.data), least))
            for k in range(count)
        ]
        check_size(sum(sizes) * max(counts), "n_units")
        return sizes

    def _first_share(self) -> float:
        grows = is_auto(self.n_units) and is_auto(self.n_networks) and self.holds_out()
        share = (_GROWING_ROWS / len(self.data)) ** 0.5 if grows else 1
        return float(np.clip(share, _LEAST_SHARE, 1))

    def _start(
        self,
        k: int,
        data: Data,
        _: Array,
        rng: np.random.Generator,
        narrow: bool = False,
    ) -> Network:
        layer, size = self.layers()[0], self._counted(self._first_share())[k]
        options = {"linear": self.linear, "frozen": self.frozen, "narrow": narrow}
        network = start_network(layer, size, data, self.stand_ins, rng, **options)
        return constrain(network, self.constraints.directions)

    def candidates(self) -> list[Candidate]:
        name = " + ".join(one.name or type(one).__name__ for one in self.transfers)
        return [Candidate(name, len(self._counted()), self._start)]

    def extend(self, searched: Search) -> Search | None:
        """Try narrow units where broad ones learn nothing, as the pattern may be too fine."""
        can_narrow = any(one.local or isinstance(one, FanIn) for one in self.transfers)
        plain, count = (
            searched.validation.plain or searched.validation,
            searched.n_networks,
        )
        if not (can_narrow and plain) or searched.has_learned():
            return None
        if searched.loss < _UNLEARNED * plain.loss(plain.constant):
            return None
        trainees = []
        for k, own in enumerate(searched.trainees):
            model = self._start(k % count, own.data, own.rows, own.rng, narrow=True)
            trainees.append(replace(own, model=model, params=model.params))
        return Search(trainees, self.plan(model), searched.validation, count)

    def plan(self, model: Network) -> Plan:
        plan = super().plan(model)
        most = self._counted()[0] if self._first_share() < 1 else 0
        # Each network's objective at the end of each stage.
        objectives: dict[int, list[float]] = defaultdict(list)

        def grow_and_train(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            (trainee,) = trainees
            own = objectives[id(trainee)]
            size = min(round(_GROWTH * trainee.model.n_units), most)
            has_gained = len(own) > 1 and own[-1] < (1 - _LEAST_GAIN) * own[-2]
            if has_gained and size > trainee.model.n_units:
                trainee.model = grow(trainee, size, self.constraints)
                trainee.params = trainee.model.params
            curve = plan.solver(trainees, length, workers, report)
            own.append(curve[-1])
            return curve

        def refit(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            curve = plan.solver(trainees, length, workers, report)
            layers = self.layers()
            for layer in layers[1:]:
                frozen = self.frozen or layer is layers[-1]
                for own in trainees:
                    own.model = replace(own.model, transfers=layer, frozen=frozen)
                plan.solver(trainees, plan.stage_length, workers, quiet)
            return curve

        return replace(plan, solver=grow_and_train, refit=refit)

    def layers(self) -> list[list[Any]]:
        """Return the layers to train in turn: any smooth surrogates, then the real one."""
        real = [transfer._in_network() for transfer in self.transfers]
        steps = zip_longest(*(transfer.surrogates() for transfer in real))
        smooth = [[a or b for a, b in zip(step, real, strict=True)] for step in steps]
        return [*smooth, real]
