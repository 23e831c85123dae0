"""The one way to train in batches: hold out, search, weigh, refit and calibrate."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._runtime.progress import Progress
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .calibration import calibrate, error_ratio, weigh
from .objective import Data, Trainee
from .plan import Plan
from .search import Choice, search
from .validation import Validation


class Candidate(NamedTuple):
    """A kind of network that may become the model, or a part of it.

    ``start(k, rows, rng)`` returns the k-th network of this kind, untrained. It may
    look only at those rows. A costly kind has a `least_gain`: it is trained only where
    a weaker penalty takes that share off the others' loss, a sign of finer structure.
    """

    name: str
    n_networks: int
    start: Callable[[int, Array, np.random.Generator], Any]
    least_gain: float = 0.0


@dataclass
class Family(ABC):
    """What one kind of estimator supplies to `train`."""

    data: Data
    rng: np.random.Generator
    workers: Workers

    @abstractmethod
    def candidates(self) -> list[Candidate]:
        """Return the kinds of network, whose raw outputs will be averaged."""

    @abstractmethod
    def plan(self, model: Any) -> Plan:
        """Return how to train the candidates, given the first network."""

    def holds_out(self) -> bool:
        """Tell whether anything is left for held-out rows to choose."""
        return True

    def extend(self, choice: Choice, plan: Plan) -> tuple[list[Trainee], Plan] | None:
        """Return a richer model grown from a searched one, to replace it if it is better."""
        return None

    def forecaster(self, clock: Array, given: Data | None) -> Any:
        """Train a model for rows later than all the `clock`'s values, if there is a better one."""
        return None

    def least_weight(self) -> float:
        """Return the weight under which a candidate is not worth its time."""
        return 0.0

    def join(self, networks: list[Any], weights: Array) -> Any:
        """Return the one model whose raw output is the networks' weighted mean."""
        return networks[0]


class HeldOut(NamedTuple):
    """The held-out rows, and the searched networks' raw outputs for them.

    The final model's errors on new rows should be about `error_ratio` times as large.
    """

    rows: Data
    outputs: Array
    error_ratio: float


@dataclass
class Result:
    """A trained model, and what was chosen on the way.

    Attributes
    ----------
    shares : dict
        The weight of each candidate in the model.
    alpha : float
        The penalty of the candidate with the most weight.
    search_curve : dict
        That candidate's penalty and losses after each stage.
    first_loss, loss : float
        On the held-out rows: that of the first candidate, and that of what was kept.
    fitted : ndarray
        The raw outputs for the training rows.
    """

    model: Any
    shares: dict[str, float]
    n_networks: int
    solver: str
    alpha: float
    loss_curve: list[float]
    first_loss: float
    loss: float
    search_curve: dict[str, list[float]]
    held_out: HeldOut | None
    fitted: Array


def train(family: Family, given: Data | None, progress: Progress) -> Result:
    """Train a family's model. `given` are the user's validation rows, if any."""
    data, workers, candidates = family.data, family.workers, family.candidates()
    n_folds = max(candidate.n_networks for candidate in candidates)
    validation = Validation.of(data, given, n_folds, family.rng, family.holds_out())

    def join(choices: list[Choice], weights: Array) -> Any:
        counts = [len(choice.trainees) for choice in choices]
        networks = [net for choice in choices for net in choice.networks()]
        return family.join(networks, (weights / counts).repeat(counts))

    started = _start(family, candidates, validation)
    plan = family.plan(started[0][0].model)
    sparing = family.least_weight(), [c.least_gain for c in candidates]
    found = search(started, validation, plan, workers, progress, *sparing)
    candidates, choices = [candidates[k] for k in found], list(found.values())
    first_loss = choices[0].loss
    if extension := family.extend(choices[0], plan):
        richer = search([extension[0]], validation, extension[1], workers, progress)[0]
        if richer.loss < first_loss or not validation:
            choices, plan = [richer], extension[1]

    weights = weigh(
        [choice.outputs for choice in choices], validation, family.least_weight()
    )
    shares = {c.name: float(w) for c, w in zip(candidates, weights, strict=True) if w}
    searched = [
        replace(choice, trainees=choice.trainees[: candidate.n_networks])
        for choice, candidate, weight in zip(choices, candidates, weights, strict=True)
        if weight
    ]
    weights = weights[weights > 0]
    outputs = np.tensordot(weights, [choice.outputs for choice in searched], 1)

    final = [choice.with_all_rows() for choice in searched]
    trainees = [trainee for choice in final for trainee in choice.trainees]
    length = plan.refit_length(np.dot(weights, [choice.stage for choice in final]))
    with progress.phase("training", length, lambda: join(final, weights)) as report:
        curve = plan.refit(trainees, length, workers, report)

    dtype = trainees[0].params.dtype
    options = data, validation, outputs, workers, dtype
    model, fitted = calibrate(join(final, weights), *options)
    loss, held_out = validation.loss(outputs), None
    if given is not None:  # The refit has not seen these rows, so they can undo it.
        both = [(model, fitted), calibrate(join(searched, weights), *options)]
        scored = [(*one, given.predict(one[0], workers)) for one in both]
        model, fitted, outputs = min(scored, key=lambda one: given.mean_loss(one[2]))
        loss, held_out = given.mean_loss(outputs), HeldOut(given, outputs, 1.0)
    elif validation:
        first = [replace(choice, trainees=choice.trainees[:1]) for choice in searched]
        ratio = error_ratio(
            join(first, weights), model, first[0].trainees[0], loss, workers
        )
        held_out = HeldOut(validation.rows, outputs, ratio)
    main = final[weights.argmax()]
    chosen = shares, len(trainees), plan.name, main.trainees[0].alpha
    return Result(model, *chosen, curve, first_loss, loss, main.curve, held_out, fitted)


def _start(
    family: Family, candidates: list[Candidate], validation: Validation
) -> list[list[Trainee]]:
    """Return an untrained network for each candidate and each fold."""

    def start(task: tuple[tuple[Candidate, int], np.random.Generator]) -> Trainee:
        (candidate, fold), rng = task
        rows = validation.training_rows[fold]
        model = candidate.start(fold % candidate.n_networks, rows, rng)
        return Trainee(model, model.params, family.data, rows, rng)

    n_folds = len(validation.training_rows)
    places = [(candidate, fold) for candidate in candidates for fold in range(n_folds)]
    tasks = zip(places, family.rng.spawn(len(places)), strict=True)
    trainees = list(family.workers.map(start, tasks))
    return [trainees[k : k + n_folds] for k in range(0, len(trainees), n_folds)]
