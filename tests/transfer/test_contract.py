"""What holds for every function in the catalogue."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sktransfer.transfer import (
    InverseMultiquadric,
    Multiquadric,
    Multistep,
    RidgeMultiquadric,
    SemiBiradial,
    available_transfers,
    check_transfer,
    get_transfer,
)

from . import formulas

CASES = [(get_transfer(name), formula) for name, formula in formulas.FORMULAS.items()]
CASES += [
    (SemiBiradial(per_feature=False), formulas.semi_biradial),
    (Multiquadric(0.2), lambda p, x: formulas.multiquadric(p, x, 0.2)),
    (InverseMultiquadric(2), lambda p, x: formulas.multiquadric(p, x, -2)),
    (Multistep(2), formulas.of_fan_in(lambda i: np.mean([i >= -0.5, i >= 0.5]))),
    (RidgeMultiquadric(2), formulas.of_fan_in(lambda i: np.hypot(i, 2))),
]


def started(transfer, n_features, rng, n_units=5):
    X = rng.normal(size=(40, n_features))
    return transfer.initialize(X[:n_units].copy(), X, 0.15, rng), X


def test_the_catalogue_is_the_36_functions():
    assert available_transfers() == sorted(formulas.FORMULAS)


@pytest.mark.parametrize(
    ("transfer", "formula"), CASES, ids=[repr(t) for t, _ in CASES]
)
def test_formula_gradient_and_extremes(transfer, formula):
    rng = np.random.default_rng(0)
    for n_features in (1, 4):
        params, X = started(transfer, n_features, rng)
        params += 0.3 * rng.normal(size=params.shape)
        expected = [[formula(unit, row) for unit in params] for row in X]
        assert_allclose(transfer.forward(params, X)[0], expected, rtol=1e-9, atol=1e-12)

    check_transfer(transfer)  # Finite differences, the centre, and far away.

    for dtype in (np.float32, np.float64):
        params, X = started(transfer, 3, rng, n_units=40)
        params = np.vstack(
            [rng.choice([-100, -12, 0, 12, 100], params.shape), 0 * params]
        )
        X = np.vstack([X, 1e4 * X, 0 * X, params[:, :3]])
        outputs, vjp = transfer.forward(params.astype(dtype), X.astype(dtype))
        assert outputs.dtype == dtype
        assert np.isfinite(outputs).all()
        assert np.isfinite(vjp(np.ones_like(outputs))).all()


@pytest.mark.parametrize("name", available_transfers())
def test_units_start_alive_with_1000_features(name):
    transfer = get_transfer(name)
    params, X = started(transfer, 1000, np.random.default_rng(0), n_units=2)
    outputs = transfer.forward(params.astype(np.float32), X.astype(np.float32))[0]
    assert (outputs[2:].std(axis=0) > 1e-4 * abs(outputs).max()).all()


@pytest.mark.parametrize("name", available_transfers())
def test_local_says_whether_units_vanish_in_every_direction(name):
    transfer, rng = get_transfer(name), np.random.default_rng(0)
    params, X = started(transfer, 2, rng)
    directions = np.vstack([X, np.eye(2), -np.eye(2)])
    if name == "lorentzian":
        directions = params[:, [1, 0]] * [1, -1]  # Along the ridges.
    far = transfer.forward(params, 1e9 * directions)[0]
    assert (abs(far).max() < 1e-6) == transfer.local


@pytest.mark.parametrize("name", available_transfers(separable=True))
def test_a_separable_unit_is_a_product_of_its_one_feature_factors(name):
    transfer = get_transfer(name)
    params, X = started(transfer, 3, np.random.default_rng(0))
    factors = [
        transfer.marginalize(params, np.where(kept, X, np.nan), None)[0]
        for kept in np.eye(3, dtype=bool)
    ]
    assert_allclose(
        np.prod(factors, axis=0), transfer.forward(params, X)[0], atol=1e-12
    )


@pytest.mark.parametrize("name", available_transfers(separable=True))
def test_gradient_with_missing_cells_agrees_with_finite_differences(name):
    transfer, rng = get_transfer(name), np.random.default_rng(0)
    params, X = started(transfer, 3, rng)
    X[rng.random(X.shape) < 0.3] = np.nan
    stand_ins, weights = rng.normal(size=(3, 5)), rng.normal(size=(40, 5))
    step = 1e-6 * rng.normal(size=params.shape)
    after, before = (
        (weights * transfer.marginalize(params + s, X, stand_ins)[0]).sum()
        for s in (step, -step)
    )
    gradient = transfer.marginalize(params, X, stand_ins)[1](weights)
    assert (gradient * step).sum() == pytest.approx((after - before) / 2, rel=1e-6)


@given(
    offset=st.floats(-5, 5),
    log_half_width=st.floats(-4, 2),
    log_slope=st.floats(-3, 12),
)
def test_biradial_is_right_at_any_slope(offset, log_half_width, log_slope):
    params, x = np.array([[0, log_half_width, log_slope]]), np.array([[offset]])
    output = get_transfer("biradial").forward(params, x)[0]
    assert output[0, 0] == pytest.approx(formulas.biradial(params[0], x[0]), abs=1e-9)


def test_a_missing_cell_averages_the_biradial_unit_over_the_stand_ins():
    transfer, rng = get_transfer("biradial"), np.random.default_rng(0)
    params, _ = started(transfer, 2, rng)
    stand_ins = rng.normal(size=(2, 7))
    filled = np.column_stack([np.full(7, 0.4), stand_ins[1]])
    output = transfer.marginalize(params, np.array([[0.4, np.nan]]), stand_ins)[0]
    assert_allclose(output[0], transfer.forward(params, filled)[0].mean(axis=0))
