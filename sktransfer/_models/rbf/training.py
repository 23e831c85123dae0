"""Training each kind of network under its own penalty, and weighing the kinds."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._runtime.checks import is_auto
from ..._runtime.progress import Progress
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.adam import adam
from ..._training.losses import LogLoss
from ..._training.objective import Data, Trainee
from ..._training.plan import AUTO_UNITS, Plan, choose_dropout, choose_sizes
from ..._training.search import Choice, Fold, hold_out, judges, pooled, search_each
from .layer import LayerTrainer, Outcome
from .members import KINDS, start_member
from .network import average
from .steps import CompiledRun

# Fewer units than this stay plain biradial ones, which SciPy's solvers can fit.
_LEAST_UNITS = 96
_NETWORKS_PER_KIND = 2
# A regressor's networks gain little from more units than this many per root of the rows.
_UNITS_PER_ROOT, _FEWEST_UNITS = 0.5, 40
# The weights tried are multiples of one over this.
_GRID = 8
# A kind with less weight is not worth its time in training and in predicting.
_LEAST_WEIGHT = 0.06


def can_blend(n_units: Any, n_networks: Any, solver: str, *, frozen: bool) -> bool:
    """Tell whether the user's other choices leave room for a blend."""
    return (
        (is_auto(n_units) or n_units >= _LEAST_UNITS)
        and (is_auto(n_networks) or n_networks % len(KINDS) == 0)
        and solver in ("auto", "adam")
        and not frozen
    )


def weigh(outputs: list[Array], rows: Data, workers: Workers) -> tuple[Array, float]:
    """Return the posterior mean of the kinds' weights, and the loss that it gives.

    The prior is uniform, so a few held-out rows leave the weights nearly equal, and
    many can rule a kind out.
    """
    counts = np.array(list(product(range(_GRID + 1), repeat=len(outputs))))
    grid, stacked = counts[counts.sum(axis=1) == _GRID] / _GRID, np.array(outputs)

    def loss(weights: Array) -> float:
        return rows.mean_loss(np.tensordot(weights, stacked, 1))

    surprise = np.array(list(workers.map(loss, grid)))
    if not isinstance(rows.loss, LogLoss):  # The scale of the noise is unknown.
        surprise = np.log(np.maximum(surprise, 1e-30)) / 2
    weights = np.dot(softmax(-len(rows) * surprise), grid)
    return weights, loss(weights)


@dataclass
class BlendTrainer(LayerTrainer):
    """Trains a blend. Its `transfers` are for a stream, and for narrow units."""

    def train(self, validation: Data | None, progress: Progress) -> Outcome:
        """Choose each kind's penalty and weight on held-out rows, then train on all."""
        sizes = self._sizes()
        per_kind = len(sizes) // len(KINDS)
        if is_auto(self.alpha) or is_auto(self.max_iter):
            folds = hold_out(self.data, per_kind, validation, self.rng)
        else:
            folds = [Fold(np.arange(len(self.data)), None)] * per_kind
        teams, held_out = self._start_teams(sizes, folds), judges(folds)
        plain = replace(self, solver="adam")._plan(teams[0][0].model)
        dropout = choose_dropout(self.dropout, teams[0][0].model.n_units, self.data)
        plan = replace(
            plain, solver=partial(adam, dropout=dropout, run_type=CompiledRun)
        )
        if plan.fixed_alpha and plan.fixed_length:
            choices = [Choice(len(plan.alphas), plan.alphas[0])] * len(KINDS)
        else:
            choices = search_each(teams, held_out, plan, self.workers, progress)
        weights = np.full(len(KINDS), 1 / len(KINDS))
        if held_out:
            outputs = [choice.outputs for choice in choices]
            weights, loss = weigh(outputs, pooled(held_out), self.workers)
            whole = replace(choices[weights.argmax()], loss=loss)
            narrow = self._try_narrow(
                teams[0][0].model, plain, whole, validation, progress
            )
            if narrow:
                return self._complete(*narrow, progress)
        if is_auto(self.n_units) and is_auto(self.n_networks):
            weights[weights < _LEAST_WEIGHT] = 0
        kept = [team[:per_kind] for team in teams]
        return self._merge(kept, choices, weights / weights.sum(), plan, progress)

    def _sizes(self) -> list[int]:
        count = self.n_networks
        if is_auto(count) and is_auto(self.n_units):
            count = len(KINDS) * _NETWORKS_PER_KIND
        elif is_auto(count):
            count = len(KINDS) * max(1, self.n_units // (len(KINDS) * AUTO_UNITS))
        per_unit = len(self.stand_ins) + 1  # A ridge's. The boxes have a few dozen.
        sizes = choose_sizes(per_unit, 1, self.n_units, count, self.data)
        if isinstance(self.data.loss, LogLoss) or not is_auto(self.n_units):
            return sizes
        enough = max(_FEWEST_UNITS, round(_UNITS_PER_ROOT * len(self.data) ** 0.5))
        return [min(size, enough) for size in sizes]

    def _start_teams(self, sizes: list[int], folds: list[Fold]) -> list[list[Trainee]]:
        """Return a network for each kind and fold. `sizes` go to the kinds in turn."""
        data = self.data

        def start(task: tuple[tuple[int, int], np.random.Generator]) -> Trainee:
            (kind, fold), rng = task
            size = sizes[(fold * len(KINDS) + kind) % len(sizes)]
            rows = folds[fold].rows
            network = start_member(
                KINDS[kind], size, data, rows, self.stand_ins, rng, linear=self.linear
            )
            return Trainee(network, network.params, data, rows, rng)

        places = list(product(range(len(KINDS)), range(len(folds))))
        tasks = zip(places, self.rng.spawn(len(places)), strict=True)
        trainees = list(self.workers.map(start, tasks))
        return [trainees[k : k + len(folds)] for k in range(0, len(places), len(folds))]

    def _merge(
        self,
        teams: list[list[Trainee]],
        choices: list[Choice],
        weights: Array,
        plan: Plan,
        progress: Progress,
    ) -> Outcome:
        """Train the kinds that have weight on all the rows, and join them."""
        stage = float(np.dot(weights, [choice.stage for choice in choices]))
        alpha = choices[weights.argmax()].alpha
        kept = np.flatnonzero(weights).repeat(len(teams[0]))
        trainees = [t.with_all_rows() for k in np.unique(kept) for t in teams[k]]
        for trainee, k in zip(trainees, kept, strict=True):
            trainee.strictness = choices[k].alpha / (alpha or 1)
        curve = self._finish(trainees, plan, Choice(stage, alpha), progress)
        networks = [
            trainee.trained().rescaled(choices[k].confidence, self.data.baseline)
            for trainee, k in zip(trainees, kept, strict=True)
        ]
        network = average(networks, weights[kept])
        return Outcome(network, len(networks), plan.solver_name, alpha, curve)
