"""Pictures of transfer functions, fitted networks and rules. They need the extra ``plot``.

Each function draws on `ax`, or on a new figure, returns the axes, and never calls ``show``.
"""

from ._learning import (
    plot_activations,
    plot_history,
    plot_interval_calibration,
    plot_loss_curve,
    plot_validation_curve,
)
from ._reasons import plot_contributions, plot_effect, plot_importances, plot_pair
from ._rules import plot_rule_boxes, plot_rule_sizes, plot_rules
from ._units import plot_transfer, plot_units

__all__ = [
    "plot_activations",
    "plot_contributions",
    "plot_effect",
    "plot_history",
    "plot_importances",
    "plot_interval_calibration",
    "plot_loss_curve",
    "plot_pair",
    "plot_rule_boxes",
    "plot_rule_sizes",
    "plot_rules",
    "plot_transfer",
    "plot_units",
    "plot_validation_curve",
]
