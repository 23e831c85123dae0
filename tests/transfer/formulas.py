"""Each transfer function of one unit and one row, written as the paper has it."""

import numpy as np
from scipy.special import expit as sigma


def fan_in(p, x):
    return p[:-1] @ x + p[-1]


def distance(t, x):
    return np.linalg.norm(x - t)


def radius(p, x):
    return distance(p[:-1], x) / np.exp(p[-1])


def scaled_offsets(p, x):
    t, log_b = np.split(p, 2)
    return (x - t) / np.exp(log_b)


def ellipsoid(p, x):
    return np.sum(scaled_offsets(p, x) ** 2)


def edges(p, x):
    t, log_b, log_s = np.split(p[: 3 * len(x)], 3)
    b, s = np.exp(log_b), np.exp(log_s)
    return sigma(s * (x - t + b)), sigma(s * (x - t - b))


def differences(p, x):
    return np.subtract(*edges(p, x))


def shear(p, x):
    return x + np.append(p[len(p) - len(x) + 1 :] * x[1:], 0)


def slab(p, x):
    activation, half_width = fan_in(p[:-1], x), np.exp(p[-1])
    return sigma(activation + half_width) - sigma(activation - half_width)


def biradial(p, x):
    left, right = edges(p, x)
    return np.prod(left * (1 - right))


def two_slope_biradial(p, x):
    t, b, s, r = np.split(p, 4)
    left = sigma(np.exp(s) * (x - t + np.exp(b)))
    return np.prod(left * (1 - sigma(np.exp(r) * (x - t - np.exp(b)))))


def semi_biradial(p, x):
    left, right = edges(p, x)
    a, c = np.split(p[3 * len(x) :], 2)
    alpha, beta = a**2 / (len(x) + a**2), 1 / (1 + c**2)
    return np.prod((alpha + left) * (1 - beta * right))


def rotated_semi_biradial(params, x):
    n = len(x)
    left, right = edges(params, shear(params, x))
    a, c = np.split(params[3 * n : 5 * n], 2)
    p = n / (n + a**2)
    r = c**2 / (1 + c**2) - p
    return np.prod(p * left + r * right)


def oblique_window_sum(p, x):
    n = len(x) - 1
    axes = p[3 * n : 4 * n] @ differences(p, x[:-1])
    return sigma(axes + p[-2] * slab(p[4 * n : -2], x) + p[-1])


def mahalanobis(p, x):
    n = len(x)
    factor = np.diag(np.exp(-p[n : 2 * n]))
    factor[np.tril_indices(n, -1)] = p[2 * n :] / n
    precision = factor.T @ factor
    return np.exp(-(x - p[:n]) @ precision @ (x - p[:n]))


def normalized_gaussian(p, x):
    t, log_b = np.split(p, 2)
    near, mirrored = (np.exp(-ellipsoid(np.r_[c, log_b], x)) for c in (t, -t))
    return near / (near + mirrored)


def gaussian_bar(p, x):
    n = len(x)
    return p[2 * n :] @ np.exp(-(scaled_offsets(p[: 2 * n], x) ** 2))


def sigmoidal_bar(p, x):
    t, w, v = np.split(p, 3)
    return v @ sigma(w * (x - t))


def conic(p, x):
    n = len(x)
    return sigma(fan_in(p[: n + 1], x) + p[-1] * distance(p[n + 1 : -1], x))


def gaussian_lorentzian(p, x):
    plane, sphere = np.split(p, 2)
    return 1 / (1 + fan_in(plane, x) ** 2 + radius(sphere, x) ** 2)


def exp_quadratic(p, x):
    w, t = np.split(p[:-1], 2)
    beta = np.exp(-2 * p[-1])
    alpha = beta / (1 + w @ w)
    return np.exp(alpha * (w @ (x - t)) ** 2 - beta * distance(t, x) ** 2)


def multiquadric(p, x, exponent=0.5):
    return (np.exp(p[-1]) ** 2 + distance(p[:-1], x) ** 2) ** exponent


def of_fan_in(output):
    return lambda p, x: output(fan_in(p, x))


FORMULAS = {
    "step": of_fan_in(lambda i: float(i >= 0)),
    "multistep": of_fan_in(lambda i: np.mean(i >= np.array([-1.5, -0.5, 0.5, 1.5]))),
    "semilinear": of_fan_in(lambda i: np.interp(i, [-1, 1], [0, 1])),
    "logistic": of_fan_in(sigma),
    "tanh": of_fan_in(np.tanh),
    "arctan": of_fan_in(np.arctan),
    "softsign": of_fan_in(lambda i: i / (abs(i) + 1)),
    "algebraic": of_fan_in(lambda i: i / (1 + np.sqrt(1 + i**2))),
    "ridge_multiquadric": of_fan_in(lambda i: np.hypot(i, 0.3)),
    "lorentzian": of_fan_in(lambda i: 1 / (1 + i**2)),
    "gaussian": lambda p, x: np.exp(-(radius(p, x) ** 2)),
    "inverse_quadratic": lambda p, x: 1 / (1 + radius(p, x) ** 2),
    "inverse_quartic": lambda p, x: 1 / (1 + radius(p, x) ** 4),
    "distance": distance,
    "inverse_multiquadric": lambda p, x: multiquadric(p, x, -0.5),
    "multiquadric": multiquadric,
    "thin_plate": lambda p, x: radius(p, x) ** 2 * np.log(radius(p, x)),
    "ellipsoidal_gaussian": lambda p, x: np.exp(-ellipsoid(p, x)),
    "ellipsoidal_logistic": lambda p, x: 2 * (1 - sigma(ellipsoid(p, x))),
    "mahalanobis": mahalanobis,
    "quadratic_product": lambda p, x: np.prod(1 / (1 + scaled_offsets(p, x) ** 2)),
    "ellipsoidal_quadratic": lambda p, x: 1 / (1 + ellipsoid(p, x)),
    "normalized_gaussian": normalized_gaussian,
    "gaussian_bar": gaussian_bar,
    "sigmoidal_bar": sigmoidal_bar,
    "circular": lambda p, x: sigma(fan_in(p[:-1], x) + p[-1] / len(x) * x @ x),
    "conic": conic,
    "gaussian_lorentzian": gaussian_lorentzian,
    "exp_quadratic": exp_quadratic,
    "biradial": biradial,
    "semi_biradial": semi_biradial,
    "two_slope_biradial": two_slope_biradial,
    "rotated_biradial": lambda p, x: np.prod(differences(p, shear(p, x))),
    "rotated_semi_biradial": rotated_semi_biradial,
    "oblique_window_sum": oblique_window_sum,
    "oblique_window_product": lambda p, x: (
        np.prod(differences(p, x[:-1])) * slab(p[3 * (len(x) - 1) :], x)
    ),
}
