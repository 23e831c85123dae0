"""Training a network of one hidden layer, from k-means to the averaged result."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ..._runtime.checks import is_auto
from ..._runtime.progress import Progress, quiet
from ..._runtime.threads import Workers
from ..._runtime.typing import Array
from ..._training.adam import AdamState, stream_pass
from ..._training.objective import Data, Trainee
from ..._training.plan import Plan, choose_dropout, choose_sizes, make_plan
from ..._training.search import DEFAULT_ALPHA, Choice, final_length, search, split
from ...transfer import Transfer
from .network import Network, average
from .start import crowding, start_network

# A best stage with less confidence than this has learned its rows by heart, a sign of
# structure as fine as their spacing. Narrow units then get a try, and are kept unless
# their held-out loss is this many times higher.
_BY_HEART, _NARROW_MARGIN = 0.5, 1.05
# Under a weaker penalty narrow units drift, and leave gaps between them.
_NARROW_ALPHA = 0.01


@dataclass
class Outcome:
    """A trained network, and how it came about."""

    network: Network
    n_networks: int
    solver: str
    alpha: float
    loss_curve: list[float]


@dataclass
class LayerTrainer:
    """The estimator's parameters, any of which may be "auto", and the rows to fit."""

    transfers: list[Transfer]
    n_units: Any
    n_networks: Any
    solver: str
    alpha: Any
    max_iter: Any
    dropout: Any
    linear: bool
    frozen: bool
    data: Data
    stand_ins: Array
    rng: np.random.Generator
    workers: Workers

    def start(
        self, transfers: list[Transfer], *, narrow: bool = False
    ) -> list[Trainee]:
        """Return the networks to be averaged, untrained."""
        per_unit = max(one.n_params(len(self.stand_ins)) for one in transfers)
        sizes = choose_sizes(
            per_unit, len(transfers), self.n_units, self.n_networks, self.data
        )
        options = {"linear": self.linear, "frozen": self.frozen, "narrow": narrow}
        trainees = []
        for size, rng in zip(sizes, self.rng.spawn(len(sizes)), strict=True):
            network = start_network(
                transfers, size, self.data, self.stand_ins, rng, **options
            )
            trainees.append(Trainee.start(network, self.data, rng))
        return trainees

    def _plan(self, network: Network) -> Plan:
        return make_plan(
            network,
            self.data,
            solver=self.solver,
            alpha=self.alpha,
            max_iter=self.max_iter,
            dropout=self.dropout,
        )

    def train(self, validation: Data | None, progress: Progress) -> Outcome:
        """Choose what is left open on held-out rows, then train on all the rows."""
        trainees = self.start(self._layers()[0])
        plan = self._plan(trainees[0].model)
        choice = self._choose(trainees, plan, validation, progress)
        narrow = self._try_narrow(trainees[0].model, plan, choice, validation, progress)
        return self._complete(*(narrow or (trainees, plan, choice)), progress)

    def _try_narrow(
        self,
        network: Network,
        plan: Plan,
        choice: Choice,
        validation: Data | None,
        progress: Progress,
    ) -> tuple[list[Trainee], Plan, Choice] | None:
        """Return narrow units, if there is cause to try them and they do as well."""
        if choice.confidence >= _BY_HEART or not self._can_narrow(network):
            return None
        trainees = self.start(self._layers()[0], narrow=True)
        plan = replace(plan, alphas=[a for a in plan.alphas if a >= _NARROW_ALPHA])
        other = self._choose(trainees, plan, validation, progress)
        return (
            (trainees, plan, other)
            if other.loss < _NARROW_MARGIN * choice.loss
            else None
        )

    def _complete(
        self, trainees: list[Trainee], plan: Plan, choice: Choice, progress: Progress
    ) -> Outcome:
        curve = self._finish(trainees, plan, choice, progress)
        for layer in self._layers()[1:]:
            for trainee in trainees:
                frozen = self.frozen or layer is self.transfers
                trainee.model = replace(trainee.model, transfers=layer, frozen=frozen)
            plan.solver(trainees, choice.alpha, plan.stage_length, self.workers, quiet)
        network = average([trainee.trained() for trainee in trainees])
        if is_auto(self.alpha):
            network = network.rescaled(choice.confidence, self.data.baseline)
        return Outcome(network, len(trainees), plan.solver_name, choice.alpha, curve)

    def resume(self, last: Outcome, progress: Progress) -> Outcome:
        """Go on training an averaged network, as one."""
        trainee, alpha = self._take_up(last)
        plan = self._plan(trainee.model)
        is_plain = all(isinstance(units, Transfer) for units in last.network.transfers)
        if plan.solver_name == "least_squares" and not is_plain:
            raise ValueError(
                'solver="least_squares" cannot go on from a blend. Use "lbfgs" or '
                '"adam", or name a transfer and fit afresh.'
            )
        if is_auto(self.max_iter):
            plan = replace(plan, final_length=plan.stage_length)
        # The network holds the weights of all those that went into it.
        choice = Choice(len(plan.alphas), alpha / last.n_networks)
        curve = self._finish([trainee], plan, choice, progress)
        return Outcome(
            trainee.trained(), last.n_networks, plan.solver_name, alpha, curve
        )

    def begin_stream(self) -> Outcome:
        """Return one untrained network."""
        (trainee,) = replace(self, n_networks=1).start(self.transfers)
        return Outcome(trainee.model, 1, "adam", DEFAULT_ALPHA, [])

    def stream(self, last: Outcome, state: AdamState) -> tuple[Outcome, AdamState]:
        """Make one pass of Adam over the rows, as the next batch of a stream."""
        trainee, alpha = self._take_up(last)
        dropout = choose_dropout(self.dropout, trainee.model.n_units, self.data)
        state, loss = stream_pass(
            trainee, state, alpha / last.n_networks, dropout, self.workers
        )
        curve = [*last.loss_curve, loss]
        return Outcome(trainee.trained(), last.n_networks, "adam", alpha, curve), state

    def _take_up(self, last: Outcome) -> tuple[Trainee, float]:
        network = replace(last.network, frozen=self.frozen)
        alpha = last.alpha if is_auto(self.alpha) else float(self.alpha)
        return Trainee.start(network, self.data, self.rng), alpha

    def _choose(
        self,
        trainees: list[Trainee],
        plan: Plan,
        validation: Data | None,
        progress: Progress,
    ) -> Choice:
        """Leave the trainees at the stage that validates best, and with all the rows."""
        if plan.fixed_alpha and plan.fixed_length:
            return Choice(len(plan.alphas), plan.alphas[0])
        searchers, held_out = split(trainees, validation)
        choice = search(searchers, held_out, plan, self.workers, progress)
        trainees[:] = [kept.with_all_rows() for kept in searchers[: len(trainees)]]
        return choice

    def _finish(
        self, trainees: list[Trainee], plan: Plan, choice: Choice, progress: Progress
    ) -> list[float]:
        length = final_length(plan, choice.stage)
        with progress.phase("training", length) as report:
            return plan.solver(trainees, choice.alpha, length, self.workers, report)

    def _can_narrow(self, network: Network) -> bool:
        return (
            is_auto(self.alpha)
            and all(transfer.local for transfer in self.transfers)
            and crowding(network.n_units, len(self.stand_ins)) > 1
        )

    def _layers(self) -> list[list[Transfer]]:
        """Return the layers to train in turn: any smooth stand-ins, then the real one."""
        steps = zip_longest(*(transfer.surrogates() for transfer in self.transfers))
        smooth = [
            [
                surrogate or own
                for surrogate, own in zip(step, self.transfers, strict=True)
            ]
            for step in steps
        ]
        return [*smooth, self.transfers]
