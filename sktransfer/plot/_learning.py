"""What training did: its loss, IncNet's size over time, and the TA-MLP's activations."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .._runtime.checks import check_count
from ._axes import color, get_axes


def _require(estimator: Any, attribute: str, wanted: str) -> None:
    check_is_fitted(estimator)
    if not hasattr(estimator, attribute):
        raise TypeError(f"This plot needs {wanted}, not a {type(estimator).__name__}.")


def plot_loss_curve(estimator: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Draw `loss_curve_`. Draw several on one `ax`, with labels, to compare them.

    Parameters
    ----------
    estimator : fitted estimator with `loss_curve_`
    label : str, optional
        For the legend.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    _require(estimator, "loss_curve_", "an estimator with loss_curve_")
    curve = np.array(estimator.loss_curve_)
    if not len(curve):
        raise ValueError("loss_curve_ is empty. For IncNet's stream, use plot_history.")
    ax = get_axes(ax)
    ax.plot(
        np.arange(1, len(curve) + 1), curve, label=label, marker="." * (len(curve) < 20)
    )
    ax.set(xlabel="iteration", ylabel="training loss")
    if 0 < 10 * curve.min() < curve.max():
        ax.set_yscale("log")
    if label is not None:
        for entry in ax.legend().get_texts():
            entry.set_parse_math(False)
    return ax


def plot_history(estimator: Any, *, ax: Any = None) -> Any:
    """Draw IncNet's error on each row before it was learned, and its size, over time.

    Parameters
    ----------
    estimator : fitted IncNetRegressor or IncNetClassifier
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
        That of the error. The size is on a twin, at the right.
    """
    _require(estimator, "history_", "an IncNet estimator")
    history, ax = estimator.history_, get_axes(ax)
    ax.plot(history["n_rows"], history["error"], color=color(0), linewidth=1)
    ax.set_xlabel("rows learned")
    what = "the probabilities" if is_classifier(estimator) else "the prediction"
    ax.set_ylabel(f"RMS error of {what}", color=color(0))
    if (history["error"] > 0).any():
        ax.set_yscale("log", nonpositive="mask")
    right = ax.twinx()
    right.step(history["n_rows"], history["n_units"], color=color(1), where="post")
    right.set_ylabel("units", color=color(1))
    right.set_ylim(bottom=0)
    right.locator_params(axis="y", integer=True)
    return ax


def plot_activations(
    estimator: Any, X: Any, *, layer: int = 0, max_units: int = 4, ax: Any = None
) -> Any:
    """Draw the activation functions that a TA-MLP has changed most, with their relevance.

    A solid line is a unit's function where it is most relevant among the rows, and a
    dotted one where it is not relevant at all. Each spans the unit's pre-activations.

    Parameters
    ----------
    estimator : fitted TAMLPRegressor or TAMLPClassifier
    X : array-like or data frame of shape (n_rows, n_features)
    layer : int, default=0
    max_units : int, default=4
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    _require(estimator, "activation_functions", "a TAMLP estimator")
    check_count("max_units", max_units)
    ranges = np.quantile(estimator.pre_activations(X, layer), [0.01, 0.99], axis=0).T
    shares = estimator.unit_relevance(X, layer)
    peaks, is_constant = np.quantile(shares, 0.99, axis=0), not np.ptp(shares)
    transfer, curves, changes = estimator._network.transfer, [], []
    for unit, (ends, peak) in enumerate(zip(ranges, peaks, strict=True)):
        grid = np.linspace(ends[0], ends[1], 200)
        relevant, idle = (
            estimator.activation_functions(grid, layer, share)[:, unit]
            for share in (peak, 0)
        )
        curves.append((grid, relevant, idle))
        changes.append(np.std(relevant - transfer.output(grid[:, None])[0][:, 0]))
    shown = np.argsort(changes)[::-1][:max_units]
    ax, grid = get_axes(ax), np.linspace(ranges[shown].min(), ranges[shown].max(), 200)
    before = transfer.output(grid[:, None])[0]
    ax.plot(grid, before, color="0.75", linewidth=3, label="before learning")
    for k, unit in enumerate(shown):
        grid, relevant, idle = curves[unit]
        label = f"unit {unit}" + f", at relevance {peaks[unit]:.2f}" * (not is_constant)
        ax.plot(grid, relevant, color=color(k), label=label)
        if not is_constant:
            ax.plot(grid, idle, color=color(k), linestyle=":")
    if not is_constant:
        ax.plot([], [], color="0.3", linestyle=":", label="at relevance 0")
    ax.set(xlabel="pre-activation", ylabel="the unit's output")
    ax.legend(fontsize="small")
    return ax
