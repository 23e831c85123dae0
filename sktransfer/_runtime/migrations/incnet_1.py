"""From pickle version 1 to 2: IncNet.

Version 1 had parameters only for the units that exist, and a readout weight for each level
and kind of missing cell. Version 2 has a place for every unit, and a table of levels.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from ..typing import Array

_MAX_LEVELS = 100
# The number that the units saw for each level.
_PLACES = np.r_[
    -1, 1, 0, 2, -2, 4 * ((0.125 + 0.618034 * np.arange(_MAX_LEVELS)) % 1) - 2
]
# The prior precision of a level's effect, in a table that has learned nothing yet.
_EFFECT_PRECISION = 1 / 0.3


def _record(tag: str, **content: Any) -> dict[str, Any]:
    return {"sktransfer_record": tag, **content}


def _spread_out(old: dict[str, Any], targets: Array, new: list[Array]) -> Array:
    """Copy the covariance to `new`, and return each parameter's conditional variance.

    `targets` has each parameter's new index, or -1 for a level's weight, which is taken
    as known.
    """
    variances, offset, cut = np.zeros(len(targets)), 0, np.prod(new[0].shape[:2])
    for start, stop in pairwise(old["bounds"]):
        size, kept = stop - start, targets[start:stop] >= 0
        block = old["cells"][offset : offset + size**2].reshape(size, size)
        offset += size**2
        if not kept.all():
            precision = np.linalg.inv(block)
            variances[start:stop] = 1 / precision.diagonal()
            block = np.linalg.inv(precision[np.ix_(kept, kept)])
        if len(indices := targets[start:stop][kept]):
            blocks, first = (new[0], 0) if indices[0] < cut else (new[1], cut)
            which, within = np.divmod(indices - first, blocks.shape[1])
            blocks[which[0]][np.ix_(within, within)] = (block + block.T) / 2
    return variances


def _network(
    old: dict[str, Any], max_units: int
) -> tuple[dict[str, Any], Array, Array]:
    """Return the network, and the means and variances of each output's old weights."""
    n_units, n_outputs, solver = len(old["gains"]), len(old["noise"]), old["solver"]
    per_unit = old["transfer"].n_params(old["n_features"])
    n_shapes, n_inputs = max_units * per_unit, max_units + old["n_features"] + 1
    n_params, cut = n_shapes + n_outputs * n_inputs, n_units * per_unit
    targets = np.full(len(old["params"]), -1)
    targets[:cut] = np.arange(cut)
    own = np.r_[:n_units, max_units:n_inputs]
    firsts = n_shapes + n_inputs * np.arange(n_outputs)[:, None]
    targets[cut:].reshape(n_outputs, -1)[:, : len(own)] = firsts + own
    a = per_unit if solver == "fast_ekf" and 0 < per_unit <= 300 else 1
    b = n_inputs if solver == "fast_ekf" else 1
    blocks = (
        [np.zeros((0, 1, 1)), np.zeros((1, n_params, n_params))]
        if solver == "ekf"
        else [
            np.zeros((n_shapes // a, a, a)),
            np.zeros(((n_params - n_shapes) // b, b, b)),
        ]
    )
    variances = _spread_out(old["covariance"], targets, blocks)
    new = {"shape_blocks": blocks[0], "blocks": blocks[1], "noise": old["noise"]}
    for name in ("params", "priors"):
        new[name] = np.zeros(n_params)
        new[name][targets[targets >= 0]] = old[name][targets >= 0]
    for name in ("gains", "activity", "births", "sites"):
        new[name] = np.zeros((max_units, *old[name].shape[1:]))
        new[name][:n_units] = old[name]
    means, variances = (
        values[cut:].reshape(n_outputs, -1)[:, n_units:].T
        for values in (old["params"], variances)
    )
    return _record("filtered_network", **new, is_lms=solver == "lms"), means, variances


def _stream(old: dict[str, Any]) -> dict[str, Any]:
    encoder, max_units = old["encoder"], old["max_units"]
    network, means, variances = _network(old["network"], max_units)
    categorical, n_outputs = encoder["categorical"], means.shape[1]
    starts = np.r_[0, np.cumsum(1 + _MAX_LEVELS * categorical)]
    sums = np.zeros((starts[-1], max_units + n_outputs, 2))
    for column, code in np.argwhere(encoder["slots"] >= 0):
        slot, entry = encoder["slots"][column, code], (code + 1) % (_MAX_LEVELS + 1)
        precision = np.maximum(1 / variances[slot], _EFFECT_PRECISION)
        both = np.column_stack([means[slot] * precision, precision - _EFFECT_PRECISION])
        sums[starts[column] + entry, max_units:] = both
    y, weights = old["targets"][:, :-1], old["targets"][:, -1]
    if old["is_classifier"] and n_outputs > 1:
        y = y.argmax(axis=1)
    mean_weight = weights[: old["n_rows"]].mean() or 1.0
    endless, none = np.full(len(categorical), np.inf), np.empty(0)
    same = (
        "max_units statistical is_classifier seed memory history n_rows age has_scales"
    )
    return _record(
        "stream",
        **{name: old[name] for name in same.split()},
        transfer=old["network"]["transfer"],
        solver=old["network"]["solver"],
        categorical=categorical,
        blank=np.isnan(encoder["origins"]) & ~categorical,
        # Version 1 gave a row without weight no update, and version 2 does not keep one.
        targets=np.column_stack([y, np.maximum(weights, 1e-12 * mean_weight)]),
        scores=np.column_stack([np.zeros(len(y)), old["surprises"]]),
        target_scales=np.array([old["centers"], old["scales"]]),
        levels=_record(
            "stream_levels",
            starts=starts,
            sums=sums,
            spreads=np.zeros((len(endless), 2, 2)),
        ),
        encoder=_record(
            "stream_encoder",
            origins=encoder["origins"],
            scales=np.where(categorical, -1.0, encoder["scales"]),
            places=_PLACES.copy(),
        ),
        extrapolation=_record(
            "extrapolation",
            lows=-endless,
            highs=endless,
            **dict.fromkeys(("columns", "sides", "slopes", "spans"), none),
        ),
        network=network,
        running=np.outer([mean_weight, 0, 1, 0, -np.inf], np.ones(n_outputs)),
    )


RECORDS: dict[str, Any] = {"stream": _stream}
