"""From pickle version 1 to 2: the networks trained in batches."""

from typing import Any

import numpy as np


def _estimator(state: dict[str, Any]) -> dict[str, Any]:
    if "_network" in state:  # It did not record its columns' ranges.
        state = state | {"_extrapolation": None, "search_curve_": {}}
    if "layer_sizes_" in state:
        network = state["_network"] | {"n_input_inner": 0}
        ensemble = {"sktransfer_record": "adaptive_ensemble", "networks": [network]}
        return state | {"_network": ensemble, "n_networks_": 1}
    if "n_networks_" not in state:
        return state
    # Version 1 kept no record of the kinds' weights, so their units' shares stand in.
    network, shares = state["_network"], dict[str, float]()
    for units, size in zip(network["transfers"], network["sizes"], strict=True):
        is_kind = isinstance(units, dict)
        name = (
            units["sktransfer_record"]
            if is_kind
            else units.name or type(units).__name__
        )
        shares[name] = shares.get(name, 0) + size / sum(network["sizes"])
    return state | {
        "transfer_": shares,
        "monotonic_cst_": np.zeros(state["n_features_in_"], int),
    }


RECORDS: dict[str, Any] = {
    "estimator": _estimator,
    "adam": lambda record: record | {"total_weight": 0.0, "typical_weight": 0.0},
    "target_scale": lambda record: (
        record | {"floors": np.full_like(record["scales"], -np.inf)}
    ),
    "oblique_boxes": lambda record: record | {"n_axes": 16},
    "ridges": lambda record: (
        record | {"smoothness": float(np.float32(0.3)), "tilt": 0.0, "inner": ()}
    ),
    "network": lambda record: record | {"signs": None, "imputer": None},
    "mixture": lambda record: (
        record | {"level_floor": 0.01, "factor": 1.0, "shift": 0.0}
    ),
}
