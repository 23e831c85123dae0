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
from ..._training.adam import Run
from ..._training.driver import Candidate
from ..._training.objective import Data, Trainee, draw_rows
from ..._training.plan import Plan
from ...transfer import Transfer
from ...transfer._base import fill_missing
from .constant_input import in_network
from .families import _AUTO_UNITS, _FEWEST_UNITS, _OneLayer
from .monotone import constrain
from .network import Network
from .start import _SAMPLE_ROWS, _assemble
from .steps import CompiledRun

# A plain one has as many more as this many parameters pay for, which keeps it near a blend's time.
_AUTO_PARAMS = 4000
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
    rows = draw_rows(data.weights, max(_SAMPLE_ROWS, _ROWS_PER_CENTER * n_units), rng)
    points = fill_missing(data.X[rows], stand_ins).astype(float)
    centers = cluster(points, n_units, rng)
    centers = np.resize(centers, (max(len(centers), len(transfers)), points.shape[1]))
    sample = rng.permutation(points)[:_SAMPLE_ROWS]
    shares = zip(transfers, np.array_split(centers, len(transfers)), strict=True)
    groups = [
        (transfer, transfer.initialize(own, sample, COVERAGE, rng))
        for transfer, own in shares
    ]
    return _assemble(groups, sample, data, stand_ins, linear=linear, frozen=frozen)


@dataclass
class Plain(_OneLayer):
    """Networks of the transfer functions that the user named, started by k-means."""

    transfers: Sequence[Transfer]

    def candidates(self) -> list[Candidate]:
        per_unit = max(
            1, *(one.n_params(len(self.stand_ins)) for one in self.transfers)
        )
        if is_auto(self.n_units):
            count = self._per_kind() + 1
        else:
            count = max(1, self.n_units // _AUTO_UNITS)
        size = min(_AUTO_UNITS, _FEWEST_UNITS + _AUTO_PARAMS / per_unit)
        sizes = self._sizes(count, size, per_unit, len(self.transfers))

        def start(k: int, rows: Array, rng: np.random.Generator) -> Network:
            options = {"linear": self.linear, "frozen": self.frozen}
            layer = self.layers()[0]
            network = start_network(
                layer, sizes[k], self.data, self.stand_ins, rng, **options
            )
            return constrain(network, self.directions)

        name = " + ".join(one.name or type(one).__name__ for one in self.transfers)
        return [Candidate(name, len(sizes), start)]

    def plan(self, model: Network, run_type: type[Run] = CompiledRun) -> Plan:
        plan = super().plan(model, run_type)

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

        return replace(plan, refit=refit)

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
