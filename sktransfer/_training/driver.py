"""The one way to train in batches: hold out, fit a linear part, search, weigh and refit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._runtime.progress import Progress, Report, quiet
from .._runtime.threads import Workers
from .._runtime.typing import Array
from .calibration import weigh
from .linear_start import LinearStart
from .objective import Data, Trainee, mean_curve
from .plan import Plan, count_folds
from .search import Search, search
from .validation import Fold, Validation


class Candidate(NamedTuple):
    """A kind of network that may become the model, or a part of it.

    Attributes
    ----------
    name : str
    n_networks : int
    start : callable
        ``start(k, data, rows, rng)`` returns the k-th network of this kind, untrained. It
        may look only at those rows.
    least_gain : float
        A costly kind is trained only where the others take this share off the linear
        part's loss, which is a sign of finer structure, or where nothing has been learned.
    on_linear : bool
        Whether it learns what the whole linear part leaves, or only what its dates leave.
    """

    name: str
    n_networks: int
    start: Callable[[int, Data, Array, np.random.Generator], Any]
    least_gain: float = 0.0
    on_linear: bool = False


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
        """Return how to train a candidate, given its first network."""

    def holds_out(self) -> bool:
        """Tell whether anything is left for held-out rows to choose."""
        return True

    def extend(self, searched: Search) -> Search | None:
        """Return a richer model grown from a searched one, to replace it if it is better."""
        return None

    def select(self, searches: list[Search], weights: Array) -> Array:
        """Tell which of the weighed candidates are worth keeping."""
        return np.ones(len(searches), bool)

    def join(self, networks: list[Any], weights: Array) -> Any:
        """Return the one model whose raw output is the networks' weighted mean."""
        return networks[0]


@dataclass
class Result:
    """A trained model, and what was chosen on the way.

    Attributes
    ----------
    network, linear
        Their raw outputs add. There may be no linear part.
    searches : dict
        The `Search` of each candidate that was tried, by name.
    weights : dict
        The weight of each that was kept, and under "linear" that of the linear part alone.
    main : Search
        That of the candidate with the most weight, of those that a penalty holds.
    first_loss : float
        The held-out loss of the first candidate, before any extension.
    raw : ndarray
        The raw outputs for the held-out rows, from networks that had not seen them.
    """

    network: Any
    linear: Any
    searches: dict[str, Search]
    weights: dict[str, float]
    main: Search
    loss_curve: list[float]
    first_loss: float
    validation: Validation
    raw: Array


def train(
    family: Family,
    given: Data | None,
    progress: Progress,
    fit_linear: Callable[[Data], Any] | None = None,
    record: Callable[[Any, Any], Any] = lambda network, linear: network,
) -> Result:
    """Train a family's model, beside a linear part if there is a way to fit one.

    `given` are the user's validation rows. `record` makes what callbacks get to score.
    """
    data, workers, candidates = family.data, family.workers, family.candidates()
    n_folds = count_folds(data, max(candidate.n_networks for candidate in candidates))
    validation = Validation.of(data, given, n_folds, family.rng, family.holds_out())
    start = LinearStart.fit(validation, fit_linear, workers)
    found, first_loss = _search_all(family, candidates, start, progress)

    # The linear part alone is one more candidate, and the last.
    last = [start.alone] * bool(fit_linear and validation)
    weights = weigh([own.raw for own in found.values()] + last, validation)
    is_kept = family.select(list(found.values()), weights[: len(found)])
    kept = list(compress(found, is_kept))
    searches = [found[candidate] for candidate in kept]
    outputs = [own.raw for own in searches] + last
    weights = weigh(outputs, validation)
    raw, shares = np.tensordot(weights, outputs, 1), weights[: len(kept)]
    alone = weights[len(kept) :].sum()
    linear = start.linear(alone + np.dot(shares, [c.on_linear for c in kept]))

    members = [(own, t) for own in searches for t in own.best[: own.n_networks]]
    counts = [own.n_networks for own in searches]

    def join() -> Any:
        networks = [own.shrunk(trainee) for own, trainee in members]
        joined = family.join(networks, (shares / counts).repeat(counts))
        return joined.rescaled(1 - alone, 0 * data.baseline)

    searched = join()
    main = searches[np.argmax(shares * [s.plan.name != "boosting" for s in searches])]
    length = main.refit_length
    with progress.phase("training", length, lambda: record(join(), linear)) as report:
        curve = _refit(members, main, workers, report)
    network = join()
    if given is not None:  # The refit has not seen these rows, so they can undo it.
        rows = given.starting_from(linear.predict(given.cells)) if linear else given
        network = _better(network, searched, rows, workers)
    by_name = {c.name: own for c, own in zip(kept, searches, strict=True)}
    named = dict(zip([*by_name, "linear"], weights.tolist(), strict=False))
    return Result(
        network, linear, by_name, named, main, curve, first_loss, validation, raw
    )


def _better(first: Any, second: Any, rows: Data, workers: Workers) -> Any:
    return min(
        first, second, key=lambda one: rows.mean_loss(rows.predict(one, workers))
    )


def _search_all(
    family: Family, candidates: list[Candidate], start: LinearStart, progress: Progress
) -> tuple[dict[Candidate, Search], float]:
    """Search the cheap candidates, then the costly ones that promise to pay, then any
    extension. Return the first candidate's loss before that, too."""
    cheap = [c for c in candidates if not c.least_gain]
    linear_loss = start.plain.loss(start.alone)
    rival = linear_loss if len(candidates) > 1 else np.inf
    found = _search(family, cheap, start, progress, rival)

    lowest = min(own.loss for own in found.values())
    has_learned = any(own.has_learned() for own in found.values())
    gain = 1 - lowest / (linear_loss + 1e-30) if has_learned else np.inf
    costly = [c for c in candidates if c not in cheap and c.least_gain < gain]
    found |= _search(family, costly, start, progress, lowest)

    first = found[cheap[0]]
    if richer := family.extend(first):
        search([richer], family.workers, progress)
        if richer.loss < first.loss or not start.plain:
            found[cheap[0]] = richer
    return found, first.loss


def _search(
    family: Family,
    candidates: list[Candidate],
    start: LinearStart,
    progress: Progress,
    lowest: float,
) -> dict[Candidate, Search]:
    """Start some candidates' networks, one in each fold, and search them side by side."""

    def begin(task: tuple[Candidate, int, Fold, np.random.Generator]) -> Trainee:
        candidate, k, fold, rng = task
        rows = rng.permutation(fold.train)
        model = candidate.start(k % candidate.n_networks, fold.data, rows, rng)
        return Trainee(model, model.params, fold.data, rows, rng)

    found = {}
    for candidate in candidates:
        validation = start.validation(candidate.on_linear)
        rngs = family.rng.spawn(len(validation.folds))
        tasks = [
            (candidate, k, fold, rngs[k]) for k, fold in enumerate(validation.folds)
        ]
        trainees = list(family.workers.map(begin, tasks))
        found[candidate] = Search(
            trainees, family.plan(trainees[0].model), validation, candidate.n_networks
        )
    if found:
        search(list(found.values()), family.workers, progress, lowest)
    return found


def _refit(
    members: list[tuple[Search, Trainee]],
    main: Search,
    workers: Workers,
    report: Report,
) -> list[float]:
    """Train on all rows, and return the main candidate's objective after each iteration."""
    for own, trainee in members:
        trainee.data, trainee.rows = own.validation.data, np.arange(len(trainee.data))

    def refit(
        own: Search, trainees: list[Trainee], report: Report = quiet
    ) -> list[float]:
        return own.plan.refit(trainees, own.refit_length, workers, report)

    # A listener hears of each iteration, for which the main networks must keep in step.
    curve = [] if report is quiet else refit(main, main.best[: main.n_networks], report)
    apart = [
        (own, [trainee]) for own, trainee in members if own is not main or not curve
    ]
    curves = zip(
        list(workers.map(lambda task: refit(*task), apart)), apart, strict=True
    )
    return curve or mean_curve([found for found, (own, _) in curves if own is main])


def resume(
    trainee: Trainee,
    plan: Plan,
    given: Data | None,
    workers: Workers,
    progress: Progress,
    record: Callable[[Any], Any],
) -> tuple[Any, list[float]]:
    """Train a fitted network further. Validation rows keep it as it was if it gets worse.

    Return the network, and the objective after each iteration.
    """
    before = trainee.trained()
    length = plan.final_length if plan.fixed_length else plan.stage_length
    with progress.phase(
        "training", length, lambda: record(trainee.trained())
    ) as report:
        curve = plan.refit([trainee], length, workers, report)
    after = trainee.trained()
    return (after if given is None else _better(after, before, given, workers)), curve
