"""What the plots share: their axes, their colours, and the rows behind them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._runtime.typing import Array
from .._tables import targets
from ..rules._conditions import show

# More rows than this hide each other.
_MAX_POINTS = 3000
_MAX_LEGEND = 12
#: The colours of what raises the output, and of what lowers it.
RAISES, LOWERS = "#b2182b", "#2166ac"


def require(estimator: Any, attribute: str, wanted: str) -> None:
    """Refuse an estimator that is not fitted, or that lacks what a plot draws."""
    check_is_fitted(estimator)
    if not hasattr(estimator, attribute):
        hint = " Pass its last step." * hasattr(estimator, "steps")
        raise TypeError(
            f"This plot needs {wanted}, not a {type(estimator).__name__}.{hint}"
        )


def get_axes(ax: Any) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'sktransfer.plot needs matplotlib. Install the extra "plot": in a clone, '
            'pip install ".[plot]".'
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def text(value: Any) -> str:
    """Return a user's name or label so that matplotlib does not read it as maths."""
    return show(value).replace("$", r"\$")


def signed(value: float) -> str:
    """Return a change with its sign, in a few digits."""
    return f"{value:+,.0f}" if 10 <= abs(value) < 1e9 else f"{value:+.2g}"


def color(index: int) -> str:
    """Return a class's colour, from the current style."""
    return f"C{index}"


def column_names(estimator: Any) -> list[str]:
    """Return the names of the columns that an estimator was fitted on, or x0, x1, ..."""
    numbered = (f"x{j}" for j in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def label_axis(axis: Any, label: str, field: Any) -> None:
    """Name the axis of a field, and show a date's days since 1970 as dates."""
    axis.set_label_text(label)
    if getattr(field, "part", "") == "elapsed":
        from matplotlib import dates

        axis.set_major_locator(locator := dates.AutoDateLocator())
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def find_output(estimator: Any, output: Any, count: int) -> int:
    """Return the position of a class or of one of `count` outputs; by default the last."""
    known = getattr(estimator, "classes_", np.arange(count)).tolist()
    if output is not None and output not in known:
        raise ValueError(f"output must be one of {known}; got {output!r}.")
    return count - 1 if output is None else known.index(output)


def find_columns(features: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Return the positions of one or two different columns, given by name or position."""
    chosen = [features] if isinstance(features, str | Integral) else list(features)
    known = {key: j for j, name in enumerate(names) for key in (j, name)}
    positions = [known[feature] for feature in chosen if feature in known]
    if len(set(positions)) != len(chosen) or len(chosen) not in (1, 2):
        raise ValueError(
            "features must be one or two different names or positions among the "
            f"{len(names)} columns, such as {names[0]!r}; got {features!r}."
        )
    return positions


def padded_range(values: Array, name: str) -> tuple[float, float]:
    """Return limits a little beyond a column's values."""
    present = values[~np.isnan(values)]
    if not len(present):
        raise ValueError(f"Column {name!r} has no value to draw.")
    low, high = float(present.min()), float(present.max())
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def some_rows(n_rows: int, most: int = _MAX_POINTS) -> Array:
    """Return all the rows, or a fixed random choice of them."""
    return np.random.default_rng(0).permutation(n_rows)[:most]


def scatter_rows(ax: Any, points: Array, y: Any, classes: Any) -> None:
    """Draw rows, of shape (n_rows, 2), coloured by their class or else by their target."""
    if len(classes):
        return _scatter_classes(ax, points, y, classes)
    rows = some_rows(len(points))
    shades = targets.read_values(y, len(points)).reshape(len(points), -1)[rows, 0]
    low, high = np.quantile(shades, [0.02, 0.98])
    dots = ax.scatter(*points[rows].T, 12, shades, vmin=low, vmax=high, lw=0)
    ax.figure.colorbar(dots, ax=ax, label=text(getattr(y, "name", None) or "target"))


def _scatter_classes(ax: Any, points: Array, y: Any, classes: Array) -> None:
    labels = targets.encode_labels(targets.read_labels(y, len(points)), classes)
    rows = some_rows(len(points))
    # A rarer class is drawn on top, where the commoner ones cannot hide it.
    depths = 2 - np.bincount(labels, minlength=len(classes)) / len(labels)
    handles = [
        ax.scatter(*points[rows[labels[rows] == k]].T, 12, color(k), lw=0, zorder=depth)
        for k, depth in enumerate(depths)
    ]
    if len(classes) <= _MAX_LEGEND:
        # The space keeps a label that starts with an underscore from being left out.
        ax.legend(
            handles, [f" {text(label)}" for label in classes.tolist()], markerscale=1.5
        )
