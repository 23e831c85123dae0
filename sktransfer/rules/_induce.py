"""Rule extraction on arrays: steepen, read the boxes, choose a size, and prune to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._runtime.threads import Workers
from .._runtime.typing import Array
from .._tables.encoder import Encoder, encode_rows
from .._tables.folds import deal_folds
from .._tables.sample import Sample
from .._tables.schema import Schema
from .._training.losses import LogLoss
from .._training.objective import Data
from ._bins import Bins, Box
from ._search import DecisionList, Search, size
from ._steepen import read_boxes, steepening_rounds

# The largest set that "auto" considers, which still fits on a screen.
_AUTO_CONDITIONS = 20
# The search sees at most this many rows, shared evenly among the classes that fill it.
_MAX_ROWS = 20_000
# A row's class counts this much, and the network's probabilities the rest.
_TRUST = 0.5
# A condition must win this many rows, plus this many per root of the rows still wrong.
_PRICE, _NOISE_PRICE = 0.3, 0.05
_N_FOLDS = 3
# A smaller table is filled up to this many rows with made-up ones, in which this share
# of the cells is from another row. On a tiny table they weigh this many times the real.
_FULL_TABLE, _SWAPPED, _MADE_UP_WEIGHT = 3000, 0.15, 3.0
# With fewer conditions times columns there is less to overfit, and they weigh less.
_MANY_CHOICES = 100


@dataclass
class Lesson:
    """Distinct training rows, with their classes and a network's probabilities.

    ``ask(donors)`` gives the probabilities of made-up rows, whose cell (i, j) is taken
    from row ``donors[i, j]``.
    """

    schema: Schema
    cells: Array
    y: Array
    probabilities: Array
    weights: Array
    groups: Array
    ask: Callable[[Array], Array]


def _subsample(y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return some rows, all of any rare class among them, and how many each stands for."""
    counts = np.bincount(y)
    quota = _MAX_ROWS if len(y) <= _MAX_ROWS else _MAX_ROWS / np.count_nonzero(counts)
    chances = np.minimum(1, quota / counts[y])
    rows = np.flatnonzero(rng.random(len(y)) < chances)
    return rows, 1 / chances[rows]


def _with_made_up_rows(
    search: Search, lesson: Lesson, max_conditions: int, rng: np.random.Generator
) -> Search:
    """Add, to a small table, mixtures of its rows that only the network labels.

    They tell where the network draws its border between the real rows.
    """
    n_rows, n_columns = lesson.cells.shape
    if (count := _FULL_TABLE - n_rows) <= 0:
        return search
    bases = np.resize(rng.permutation(n_rows), count)[:, None]
    others = rng.integers(n_rows, size=(count, n_columns))
    donors = np.where(rng.random((count, n_columns)) < _SWAPPED, others, bases)
    risk = min(1, max_conditions * n_columns / _MANY_CHOICES)
    weight = risk * _MADE_UP_WEIGHT * n_rows / _FULL_TABLE
    weights = weight * lesson.weights[bases] / lesson.weights.mean()
    codes = np.take_along_axis(search.bins.codes, donors.T, axis=1)
    return Search(
        replace(
            search.bins,
            codes=np.ascontiguousarray(np.hstack([search.bins.codes, codes])),
        ),
        np.ascontiguousarray(
            np.hstack([search.values, (lesson.ask(donors) * weights).T])
        ),
    )


def _worthwhile(search: Search, lists: list[DecisionList]) -> DecisionList:
    """Return the list whose every condition wins more than chance would."""
    scores = np.array([search.score(rules) for rules in lists])
    wrong = max(search.values.sum() - scores.max(), 0)
    sizes = np.array(list(map(size, lists)))
    return lists[
        int(np.argmax(scores - (_PRICE + _NOISE_PRICE * np.sqrt(wrong)) * sizes))
    ]


def _validated_size(
    search: Search, boxes: list[Box], truth: Array, folds: Array
) -> int:
    """Return the least size within a standard error of the best on held-out rows."""
    earned = np.zeros((_AUTO_CONDITIONS + 1, len(folds)))
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        made_up = np.arange(len(folds), search.values.shape[1])
        train = np.r_[train, made_up]
        trainer = Search(search.bins.take(train), search.values.take(train, axis=1))
        judge = Search(search.bins.take(test), truth.take(test, axis=1))
        for n, rules in enumerate(trainer.run(boxes, _AUTO_CONDITIONS)):
            earned[n:, test] = judge.earned(
                [judge.bins.box(b.label, b.masks) for b in rules]
            )
    shortfalls = earned[earned.sum(axis=1).argmax()] - earned
    errors = np.sqrt(np.square(shortfalls).sum(axis=1))
    return int(
        np.argmax(shortfalls.sum(axis=1) < errors + 1e-9 * (errors == 0) - 1e-12)
    )


def induce(
    lesson: Lesson,
    max_conditions: int | None,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[DecisionList, Bins]:
    """Return a decision list on the bins of all the rows. None validates the size."""
    bins = Bins.of(lesson.cells, lesson.schema.categorical)
    rows, factors = _subsample(lesson.y, rng)
    weights = lesson.weights[rows] * factors
    weights /= weights.mean()
    probabilities = lesson.probabilities[rows].T
    truth = (lesson.y[rows] == np.arange(len(probabilities))[:, None]) * weights
    values = _TRUST * truth + (1 - _TRUST) * probabilities * weights
    values = np.ascontiguousarray(values)
    search = Search(bins.take(rows).screened(values), values)

    sample = Sample(rows, weights, lesson.groups[rows])
    encoder = Encoder.fit(lesson.schema, lesson.cells, sample, warp=True, squeeze=True)
    features = encode_rows(encoder, lesson.cells, rows)
    data = Data(features, probabilities.argmax(axis=0), weights, LogLoss(len(values)))
    *_, network = steepening_rounds(data, encoder.stand_ins, rng, workers)
    boxes = read_boxes(network, encoder, search.bins)

    most = max_conditions or _AUTO_CONDITIONS
    search = _with_made_up_rows(search, lesson, most, rng)
    lists = search.run(boxes, most)
    groups = np.unique(sample.groups, return_inverse=True)[1]
    if max_conditions is None and groups.max() >= 10 * _N_FOLDS:
        folds = deal_folds(
            replace(sample, groups=groups), lesson.y[rows], _N_FOLDS, rng
        )
        lists = lists[: _validated_size(search, boxes, truth, folds) + 1]
    return _worthwhile(search, lists), bins
