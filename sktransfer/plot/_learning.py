"""What training did: its losses, its intervals, IncNet's size and the TA-MLP's activations."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._runtime.checks import check_count
from .._tables import targets
from .._tables.sample import check_weights
from ._axes import color, find_output, get_axes, require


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
    require(estimator, "loss_curve_", "an estimator with loss_curve_")
    curve = np.array(estimator.loss_curve_)
    if not len(curve):
        raise ValueError("loss_curve_ is empty. For IncNet's stream, use plot_history.")
    ax, iterations = get_axes(ax), np.arange(1, len(curve) + 1)
    ax.plot(iterations, curve, label=label, marker="." * (len(curve) < 20))
    ax.set(xlabel="iteration", ylabel="training loss")
    if 0 < 10 * curve.min() < curve.max():
        ax.set_yscale("log")
    if label is not None:
        for entry in ax.legend().get_texts():
            entry.set_parse_math(False)
    return ax


def plot_validation_curve(estimator: Any, *, ax: Any = None) -> Any:
    """Draw the held-out loss beside the training loss, after each stage of the search.

    A gap that opens as the penalty weakens is overfitting. Of a blend, the kind with the
    most weight is shown.

    Parameters
    ----------
    estimator : fitted BiradialRBF or TAMLP estimator
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "search_curve_", "a BiradialRBF or TAMLP estimator")
    if not (curve := estimator.search_curve_):
        raise ValueError(
            'This model held no rows out. Fit it with alpha or max_iter at "auto", or '
            "with X_val and y_val."
        )
    ax, stages = get_axes(ax), np.arange(1, len(curve["alpha"]) + 1)
    ax.plot(stages, curve["training_loss"], marker="o", label="training rows")
    ax.plot(stages, curve["validation_loss"], marker="o", label="held-out rows")
    ax.set_xticks(stages, [f"{alpha:.2g}" for alpha in curve["alpha"]])
    is_classes = is_classifier(estimator)
    what = "log loss" if is_classes else "loss, on the standardised target"
    ax.set(xlabel="alpha, stage by stage", ylabel=what)
    if 0 < 10 * min(curve["training_loss"]) < max(curve["validation_loss"]):
        ax.set_yscale("log")
    ax.legend()
    return ax


def plot_interval_calibration(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    output: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw the share of new targets that intervals hold, against the share they promise.

    The rows with the narrower and the wider intervals are shown apart too. If the widths
    follow the noise, all three curves lie on the diagonal.

    Parameters
    ----------
    estimator : fitted BiradialRBFRegressor or TAMLPRegressor
    X, y, sample_weight : as for `fit`
        Rows that the model has not seen.
    output : int, optional
        The position among several outputs; by default the last.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    require(estimator, "predict_quantiles", "a BiradialRBF or TAMLP regressor")
    promised = np.r_[1:20, 19.8] / 20
    bounds = estimator.predict_quantiles(X, np.r_[1 - promised, 1 + promised] / 2)
    bounds = bounds.reshape(len(bounds), 2, len(promised), -1)
    k = find_output(estimator, output, bounds.shape[-1])
    low, high = bounds[:, 0, :, k], bounds[:, 1, :, k]
    truth = targets.read_values(y, len(low)).reshape(len(low), -1)[:, [k]]
    holds = (low <= truth) & (truth <= high)
    weights = check_weights(sample_weight, len(low))
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort((high - low)[rows].mean(axis=1), kind="stable")]
    parts = {
        "all rows": rows,
        "the narrower half": rows[: -(-len(rows) // 2)],
        "the wider half": rows[len(rows) // 2 :],
    }
    ax = get_axes(ax)
    for label, part in parts.items():
        held = np.average(holds[part], 0, weights[part])
        ax.plot(100 * promised, 100 * held, lw=2.5 if part is rows else 1, label=label)
    ax.axline((0, 0), (100, 100), color="0.5", ls=":", label="as promised")
    ax.set(xlabel="promised coverage (%)", ylabel="targets inside the interval (%)")
    ax.legend()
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
    require(estimator, "history_", "an IncNet estimator")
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
    require(estimator, "activation_functions", "a TAMLP estimator")
    check_count("max_units", max_units)
    ranges = np.quantile(estimator.pre_activations(X, layer), [0.01, 0.99], axis=0).T
    shares = estimator.unit_relevance(X, layer)
    peaks, is_constant = np.quantile(shares, 0.99, axis=0), not np.ptp(shares)
    transfer, curves, changes = estimator._network.layers.transfer, [], []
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
