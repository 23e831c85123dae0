"""Training a mixture in stages, each with more units and a weaker penalty."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.checks import is_auto
from ..._runtime.progress import Report
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.adam import adam
from ..._training.driver import Candidate, Family
from ..._training.objective import Trainee
from ..._training.plan import Plan, check_size
from .discrete import LEAST_ROWS
from .growth import detailed, reshape
from .mixture import HybridLoss, Mixture

# "auto" allows this many units, or this many per class if that is more.
_AUTO_UNITS, _PER_CLASS = 128, 12
# It averages this many mixtures of that size.
_AUTO_MIXTURES = 2
# The density's weight in the loss, over the number of columns.
_DENSITY_WEIGHT = 0.2
# The first stage's penalty, and its ratio to the next one's.
_FIRST_ALPHA, _ALPHA_RATIO = 8.0, 2.5
# The units per class in the first stage. Each later one may double their number.
_FIRST_UNITS = 2
# The passes in a stage, and the most in the refit, on a table of `_FULL_ROWS` rows.
_STAGE_PASSES, _FINAL_PASSES = 50, 250
# On more rows they fall as the root of the rows, for a pass then has many steps.
_FULL_ROWS = 200
# Fewer rows show less detail, so the passes fall with them, down to this share.
_LEAST_SHARE = 0.35


@dataclass
class GrowingMixture(Family):
    """One candidate: a mixture that starts with no unit."""

    empty: Mixture
    max_units: Any
    max_iter: Any

    def __post_init__(self) -> None:
        empty, n_rows = self.empty, len(self.data)
        self.is_free = is_auto(self.max_units)
        self.n_mixtures = _AUTO_MIXTURES if self.is_free else 1
        if self.is_free:
            most = max(_AUTO_UNITS, _PER_CLASS * empty.n_classes)
            most = min(most, n_rows // LEAST_ROWS)
            self.max_units = max(most, _FIRST_UNITS * empty.n_classes)
        per_unit = empty.transfer.n_params(self.data.X.shape[1])
        check_size(min(self.max_units, n_rows) * per_unit, "max_units")
        n_columns = max(1, len(empty.floors) + len(empty.bounds) - 1)
        loss = HybridLoss(empty.n_classes, _DENSITY_WEIGHT / n_columns)
        self.data = replace(self.data, loss=loss)

    def candidates(self) -> list[Candidate]:
        name = self.empty.transfer.name
        return [Candidate(name, self.n_mixtures, lambda *_: self.empty)]

    def join(self, networks: list[Mixture], weights: Array) -> Mixture:
        """Return the mean of the densities, which is again a mixture."""
        groups = []
        for network, weight in zip(networks, weights, strict=True):
            units = network.params.reshape(network.n_units, -1).copy()
            units[:, -1] += np.log(weight) - np.logaddexp.reduce(units[:, -1])
            groups.append((units, network.labels))
        return networks[0].with_units(groups)

    def density(self, network: Mixture) -> Mixture | None:
        """Return the mean of the network's density and a detailed one, if size is free."""
        detail = detailed(network, self.data, self.rng) if self.is_free else None
        return detail and self.join([network, detail], np.full(2, 0.5))

    def plan(self, model: Mixture) -> Plan:
        ratio = len(self.data) / _FULL_ROWS
        scale = min(max(ratio, _LEAST_SHARE), ratio**-0.5)
        stage, final = (
            max(1, round(scale * _STAGE_PASSES)),
            round(scale * _FINAL_PASSES),
        )
        if not is_auto(self.max_iter):
            stage, final = min(stage, 2 * self.max_iter), self.max_iter
        growth = self.max_units / (_FIRST_UNITS * model.n_classes)
        stages = range(max(round(math.log2(growth)), 0) + 2)
        return Plan(
            "adam",
            solver=partial(_reshape_and_adapt, max_units=self.max_units),
            refit=partial(_reshape_and_adapt, max_units=0),
            alphas=[_FIRST_ALPHA / _ALPHA_RATIO**k for k in stages],
            stage_length=stage,
            final_length=final,
            fixed_length=not is_auto(self.max_iter),
        )


def _reshape_and_adapt(
    trainees: list[Trainee],
    max_iter: int,
    workers: Workers,
    report: Report,
    max_units: int,
) -> list[float]:
    for trainee in trainees:
        wanted = max(_FIRST_UNITS * trainee.model.n_classes, 2 * trainee.model.n_units)
        reshape(trainee, min(wanted, max_units))
    return adam(trainees, max_iter, workers, report)
