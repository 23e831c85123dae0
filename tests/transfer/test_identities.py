"""The relations between functions that the paper states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sktransfer.transfer import SemiBiradial, get_transfer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
WINDOWS = RNG.normal(size=(4, 9)) / 2


def outputs(transfer, *blocks):
    return get_transfer(transfer).forward(np.hstack(blocks), X)[0]


def test_the_normalized_gaussian_is_a_sigmoid():
    centers, log_widths = WINDOWS[:, :3], WINDOWS[:, 3:6]
    normals = 4 * centers / np.exp(log_widths) ** 2
    assert_allclose(
        outputs("normalized_gaussian", centers, log_widths),
        outputs("logistic", normals, np.zeros((4, 1))),
    )


@pytest.mark.parametrize(("per_feature", "extra"), [(True, 6), (False, 2)])
def test_semi_biradial_with_alpha_0_and_beta_1_is_biradial(per_feature, extra):
    semi = outputs(SemiBiradial(per_feature), WINDOWS, np.zeros((4, extra)))
    assert_allclose(semi, outputs("biradial", WINDOWS))


def test_equal_slopes_give_the_biradial():
    two_slopes = outputs("two_slope_biradial", WINDOWS, WINDOWS[:, 6:])
    assert_allclose(two_slopes, outputs("biradial", WINDOWS))


def test_rotated_biradial_without_shear_has_the_shape_of_biradial():
    heights = np.prod(1 - np.exp(-2 * np.exp(WINDOWS[:, 3:6] + WINDOWS[:, 6:])), axis=1)
    rotated = outputs("rotated_biradial", WINDOWS, np.zeros((4, 2)))
    assert_allclose(rotated, heights * outputs("biradial", WINDOWS))


def test_rotated_semi_biradial_with_p_1_and_r_minus_1_is_rotated_biradial():
    shears = WINDOWS[:, :2]
    assert_allclose(
        outputs("rotated_semi_biradial", WINDOWS, np.zeros((4, 6)), shears),
        outputs("rotated_biradial", WINDOWS, shears),
    )


@pytest.mark.parametrize("name", ["step", "multistep"])
def test_the_last_surrogate_is_close_to_the_hard_function(name):
    smooth = get_transfer(name).surrogates()[-1]
    difference = outputs(smooth, WINDOWS[:, :4]) - outputs(name, WINDOWS[:, :4])
    assert abs(difference).mean() < 0.03
