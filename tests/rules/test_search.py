"""The search's steps, against brute force and other libraries."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, TweedieRegressor

from sktransfer._runtime.compile import Kernel
from sktransfer.rules import _sums
from sktransfer.rules._bins import Bins
from sktransfer.rules._cuts import COUNT, INTERVAL, LEVELS, OFFSET, ONE_SIDED
from sktransfer.rules._lists import ListFit
from sktransfer.rules._problem import Problem, Slot, shrinking
from sktransfer.rules._search import Search
from sktransfer.rules._slopes import steepened


def make_problem(targets, cells, power, has_classes, strength=1e-12, kinds=None):
    n_rows, n_columns = cells.shape
    if kinds is None:
        kinds = np.where(np.arange(n_columns) == 1, LEVELS, INTERVAL)
    bins = Bins.of(cells.T, np.array(kinds), exact=range(n_columns))
    rows = np.ones(n_rows), np.ones(n_rows)
    signs = np.zeros(n_columns, int)
    return Problem(bins, targets, *rows, power, has_classes, signs, strength=strength)


def random_rules(power, n_classes, n_rows=300):
    """Return a problem and three boxes. Its second column is a category."""
    rng = np.random.default_rng(0)
    cells = rng.integers(5, size=(n_rows, 3)).astype(float)
    cells[:4, 0] = np.nan
    y = rng.poisson(1 + cells[:, 1] % 2 + (cells[:, 2] > 2))
    targets = np.eye(n_classes)[y % n_classes] if n_classes else y[:, None] + 0.5
    problem = make_problem(targets, cells, power, bool(n_classes))
    cuts = [problem.bins.cut(j, np.arange(6) > 2, 0.0) for j in range(3)]
    return problem, [problem.bins.box(some) for some in (cuts[:1], cuts[1:], cuts[2:])]


def best_total(gains, kind):
    """Return the greatest total of the gains that one condition takes."""
    values = np.arange(len(gains))[:, None] * 1.0
    problem = make_problem(0 * values, values, 0, False, kinds=[kind])
    stats, everywhere = problem.stats, problem.everywhere
    stats[:, OFFSET], stats[:, COUNT] = gains, 3
    slot = Slot(problem, stats, shrinking(1, 1), everywhere.covered, False)
    return stats[slot.tighten(everywhere, np.array([0])).covered, OFFSET].sum()


@given(st.lists(st.integers(-5, 5), min_size=3, max_size=9))
def test_the_best_cut_is_the_best_of_all_intervals(gains):
    size = len(gains)
    spans = itertools.combinations(range(size + 1), 2)
    best = max(sum(gains[a:b]) for a, b in spans if b - a < size)
    assert best_total(gains, INTERVAL) == best


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=7))
def test_the_best_levels_are_the_best_of_all_sets(gains):
    sets = (itertools.combinations(gains, k) for k in range(1, len(gains)))
    assert best_total(gains, LEVELS) == max(map(sum, itertools.chain(*sets)))


@pytest.mark.parametrize(
    ("power", "n_classes"), [(0, 0), (1, 0), (1.5, 0), (2, 0), (1, 2), (1, 3)]
)
def test_a_sums_points_are_those_of_a_linear_model_on_its_rules(power, n_classes):
    problem, boxes = random_rules(power, n_classes)
    design = np.transpose([box.covered for box in boxes])
    if n_classes:
        weights = np.full(len(design), 1 / _sums._RIDGE)
        model = LogisticRegression(tol=1e-8)
        model.fit(design, problem.targets.argmax(axis=1), weights)
        expected = model.predict_proba(design)
    else:
        model = TweedieRegressor(
            power=power, alpha=_sums._RIDGE / len(design), tol=1e-8
        )
        expected = model.fit(design, problem.targets[:, 0]).predict(design)[:, None]
    assert_allclose(
        _sums.SumFit(problem, boxes).predict(problem.bins), expected, atol=1e-3
    )


@pytest.mark.parametrize(
    ("form", "power", "n_classes"),
    [(ListFit, 1, 3), (ListFit, 2, 0), (_sums.SumFit, 0, 0)],
)
def test_the_foreseen_gains_and_losses_are_those_of_a_refit(form, power, n_classes):
    problem, boxes = random_rules(power, n_classes)
    fewer = form(problem, boxes[:2])
    (gain,), (position,) = fewer.gains(boxes[2:])
    gains = [
        fewer.edited(k, k, boxes[2]).likelihood - fewer.likelihood for k in range(3)
    ]
    assert_allclose([gain, gains[position]], max(gains), rtol=1e-3)
    fit = form(problem, boxes)
    losses = [fit.likelihood - fit.edited(k, k + 1).likelihood for k in range(3)]
    assert_allclose(fit.losses(), losses, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("power", "n_classes"), [(0, 0), (1.5, 0), (1, 3)])
def test_the_kernels_agree_with_the_jit_off(monkeypatch, power, n_classes):
    problem = random_rules(power, n_classes, 60)[0]
    problem.strength = 0.1

    def job():
        search = Search([], np.ones(3), np.random.default_rng(0))
        return search.grow(ListFit(problem, []), 3).likelihood

    compiled = job()
    monkeypatch.setattr(Kernel, "__call__", lambda self, *args: self.loop(*args))
    assert job() == pytest.approx(compiled)


def cut_between_samples(law, is_soft):
    """Return where one rule cuts a normal column, in each of many samples."""
    found = []
    for rng in map(np.random.default_rng, range(40)):
        x = rng.normal(size=(400, 1))
        problem = make_problem(law(x) + rng.normal(size=(400, 1)), x, 0, False)
        problem.strength, problem.bins.kinds[:] = 1.0, ONE_SIDED
        fit = Search([], np.ones(1), rng).grow(ListFit(problem, []), 1)
        (cut,) = (steepened(fit) if is_soft else fit).boxes[0].cuts
        found.append(problem.bins.tops[0][np.diff(cut.mask[:-1]).argmax()])
    return np.array(found)


def test_a_steepened_edge_varies_less_on_a_slope_and_still_finds_a_step():
    hard, soft = (cut_between_samples(lambda x: x, flag) for flag in (False, True))
    assert hard.std() > 1.2 * soft.std()
    assert abs(cut_between_samples(lambda x: 4.0 * (x > 1), True) - 1).max() < 0.1
