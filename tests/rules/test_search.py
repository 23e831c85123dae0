"""The search's steps, against brute force and other libraries."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, TweedieRegressor

from sktransfer import BiradialRBFClassifier
from sktransfer._runtime.compile import Kernel
from sktransfer._tables.schema import Schema
from sktransfer.rules import _steepen, _sums
from sktransfer.rules._bins import Bins
from sktransfer.rules._cuts import Scoring
from sktransfer.rules._lists import ListFit
from sktransfer.rules._problem import Problem, Slot, stack_stats
from sktransfer.rules._search import Search


def make_problem(targets, cells, power, has_classes, price=0.0):
    bins = Bins.of(cells.T, np.arange(cells.shape[1]) == 1, 64)
    signs = np.zeros(cells.shape[1], int)
    return Problem(bins, targets, np.ones(len(cells)), power, has_classes, signs, price)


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


@given(st.lists(st.integers(-5, 5), min_size=3, max_size=9))
def test_the_best_cut_is_the_best_of_all_intervals(gains):
    size = len(gains)
    problem = make_problem(
        np.zeros((size, 1)), np.arange(size)[:, None] * 1.0, 0, False
    )
    stats, everywhere = (
        stack_stats(problem.weights, problem.targets),
        problem.everywhere,
    )
    stats[:, 0] = gains
    slot = Slot(
        problem, stats, Scoring(np.eye(3)[1], 0.0, 0.0), everywhere.covered, False
    )
    found = stats[slot.tighten(everywhere, np.array([0])).covered, 0].sum()
    spans = itertools.combinations(range(size + 1), 2)
    assert found == max(sum(gains[a:b]) for a, b in spans if b - a < size)


@pytest.mark.parametrize(
    ("power", "n_classes"), [(0, 0), (1, 0), (1.5, 0), (2, 0), (1, 2), (1, 3)]
)
def test_a_sums_points_are_those_of_a_linear_model_on_its_rules(power, n_classes):
    problem, boxes = random_rules(power, n_classes)
    design = np.transpose([box.covered for box in boxes])
    if n_classes:
        model = LogisticRegression(C=1 / _sums._RIDGE, tol=1e-8)
        expected = model.fit(design, problem.targets.argmax(axis=1)).predict_proba(
            design
        )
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
    problem.price = 0.1

    def job():
        search = Search([], np.ones(3), np.random.default_rng(0))
        return search.grow(ListFit(problem, []), 3).likelihood

    compiled = job()
    monkeypatch.setattr(Kernel, "__call__", lambda self, *args: self.loop(*args))
    assert job() == pytest.approx(compiled)


@pytest.mark.parametrize("source", ["distilled", "biradial", "auto"])
def test_the_slope_penalty_makes_boxes_that_still_follow_the_teacher(source):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 2))
    y = abs(X).max(axis=1) < 1
    if source == "distilled":
        network, data, _ = _steepen.fresh_units(
            Schema.infer(X), X, 1.0 * y[:, None], rng
        )
    else:
        model = BiradialRBFClassifier(
            source, n_units=96, max_iter=5, alpha=1, random_state=0
        )
        network, data = _steepen._own_units(model.fit(X, y), X, 1.0 * y[:, None])
    first, *_, last = _steepen.steepening_rounds(network, data, rng)
    features = data.X.astype(float)
    soft = [
        np.mean(abs(one.unit_outputs(features) - 0.5) < 0.4) for one in (first, last)
    ]
    assert soft[1] < 0.6 * soft[0]
    assert np.corrcoef(last.predict(features)[:, 0], y)[0, 1] > 0.9
