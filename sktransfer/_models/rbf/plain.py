"""Networks of the transfer functions that the user named."""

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
from ...transfer import Transfer
from ...transfer._base import Rows, fill_missing
from ..constraints import Constraints
from .constant_input import in_network
from .families import OneLayer
from .monotone import constrain
from .network import Network
from .start import SAMPLE_ROWS, assemble, seed_from, unit_offsets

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
# From the third stage on, each multiplies their units by this.
_GROWTH = 1.35
# A local unit starts with this mean output over the rows, as a share of its peak.
COVERAGE = 0.15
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
) -> Network:
    """Return a network of transfer functions, placed by k-means."""
    rows = draw_rows(data.weights, max(SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    sample = rng.permutation(points)[:SAMPLE_ROWS]
    shares = zip(transfers, np.array_split(centers, len(transfers)), strict=True)
    groups = [
        (transfer, transfer.initialize(own, sample, COVERAGE, rng))
        for transfer, own in shares
    ]
    return assemble(groups, sample, data, stand_ins, linear=linear, frozen=frozen)


def add_units(trainee: Trainee, n_units: int, constraints: Constraints) -> Network:
    """Return the network with units added, of weight 0, where its loss is highest."""
    network, rng, seed = trainee.trained(), trainee.rng, seed_from(trainee, constraints)
    sample = Rows.of(seed.data.X[:SAMPLE_ROWS].astype(float), network.stand_ins)
    geometry, readout = network.split(network.params)
    centers = seed.worst_rows(n_units - network.n_units, rng)
    shares, offsets = np.array_split(centers, len(geometry)), []
    for k, (units, own) in enumerate(zip(network.transfers, shares, strict=True)):
        if len(own):
            added = units.initialize(own, sample.X, COVERAGE, rng)
            geometry[k] = np.vstack([geometry[k], added])
            offsets += list(
                unit_offsets(units, units._evaluate(added, sample)[0], seed.data)
            )
    places = np.cumsum(network.sizes).repeat(list(map(len, shares)))
    parts = *geometry, np.insert(readout, places, 0, axis=0)
    return replace(
        network,
        sizes=list(map(len, geometry)),
        params=np.concatenate([part.ravel() for part in parts]),
        offsets=np.insert(network.offsets, places, offsets),
        gains=np.insert(network.gains, places, network.gains[places - 1]),
    )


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

    def candidates(self) -> list[Candidate]:
        sizes = self._counted(self._first_share())

        def start(k: int, data: Data, rows: Array, rng: np.random.Generator) -> Network:
            options = {"linear": self.linear, "frozen": self.frozen}
            layer = self.layers()[0]
            network = start_network(
                layer, sizes[k], data, self.stand_ins, rng, **options
            )
            return constrain(network, self.constraints.directions)

        name = " + ".join(one.name or type(one).__name__ for one in self.transfers)
        return [Candidate(name, len(sizes), start)]

    def plan(self, model: Network) -> Plan:
        plan = super().plan(model)
        most = self._counted()[0] if self._first_share() < 1 else 0

        def grow_and_train(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            for trainee in trainees:
                size = min(round(_GROWTH * trainee.model.n_units), most)
                if trainee.stage > 2 and size > trainee.model.n_units:
                    grown = add_units(trainee, size, self.constraints)
                    trainee.model = constrain(grown, self.constraints.directions)
                    trainee.params = trainee.model.params
            return plan.solver(trainees, length, workers, report)

        def refit(
            trainees: list[Trainee], length: int, workers: Workers, report: Report
        ) -> list[float]:
            curve = plan.solver(trainees, length, workers, report)
            layers = self.layers()
            for layer in layers[1:]:
                for trainee in trainees:
                    frozen = self.frozen or layer is layers[-1]
                    trainee.model = replace(
                        trainee.model, transfers=layer, frozen=frozen
                    )
                plan.solver(trainees, plan.stage_length, workers, quiet)
            return curve

        return replace(plan, solver=grow_and_train, refit=refit)

    def layers(self) -> list[list[Any]]:
        """Return the layers to train in turn: any smooth surrogates, then the real one."""
        steps = zip_longest(*(transfer.surrogates() for transfer in self.transfers))
        smooth = [
            [
                surrogate or own
                for surrogate, own in zip(step, self.transfers, strict=True)
            ]
            for step in steps
        ]
        return [list(map(in_network, layer)) for layer in (*smooth, self.transfers)]
