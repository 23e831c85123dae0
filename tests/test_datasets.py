import numpy as np
from numpy.testing import assert_allclose

from sktransfer import datasets


def test_the_spirals_mirror_each_other_and_the_test_points_lie_between():
    X, y = datasets.make_two_spirals()
    assert_allclose(X[y == 0], -X[y == 1])
    assert_allclose(X[[8, 96]], [[6, 0], [0, 0.5]], atol=1e-12)
    radii = np.hypot(*X[:97].T)
    between = datasets.make_two_spirals(between=True)[0]
    assert_allclose(np.hypot(*between[:96].T), (radii[1:] + radii[:-1]) / 2)


def test_sugeno_at_a_point_worked_out_by_hand():
    y = datasets.make_sugeno(1, low=4, high=4)[1]
    assert_allclose(y, (1 + 2 + 1 / 4 + 1 / 8) ** 2)


def test_hermite_has_the_mean_that_its_integral_gives():
    y = datasets.make_hermite(100_000, random_state=0)[1]
    assert_allclose(y.mean(), 1.1 * 3 * np.sqrt(2 * np.pi) / 8, rtol=0.01)


def test_mackey_glass_rows_are_lags_of_a_series_that_obeys_its_equation():
    X, y = datasets.make_mackey_glass(200)
    x = X[:, -1]
    assert_allclose(x[18:], 0.9 * x[17:-1] + 0.2 * x[:-18] / (1 + x[:-18] ** 10))
    assert_allclose(X[18:, 0], x[:-18])
    assert_allclose(y[:-6], x[6:])
