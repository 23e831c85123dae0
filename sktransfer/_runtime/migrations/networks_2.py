"""From pickle version 2 to 3: the networks trained in batches."""

from copy import copy
from typing import Any

import numpy as np


def _without(record: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in names}


def _network(record: dict[str, Any]) -> dict[str, Any]:
    if record["imputer"] is None:
        return _without(record, "imputer")
    return record | {"sktransfer_record": "imputing_network"}


def _estimator(state: dict[str, Any]) -> dict[str, Any]:
    if "_extrapolation" not in state:
        return state
    far = np.full(len(state["_schema"]["fields"]), np.inf)
    ranges = state["_extrapolation"]
    model = {
        "sktransfer_record": "extrapolating" if ranges else "fitted",
        "encoder": state["_encoder"],
        "ranges": ranges or {"sktransfer_record": "ranges", "lows": -far, "highs": far},
        "network": state["_network"],
    }
    return _without(state, "_encoder", "_extrapolation", "_network") | {"_model": model}


def _spread(record: dict[str, Any]) -> dict[str, Any]:
    levels = record["levels"].astype(float)
    sizes = {
        "sktransfer_record": "error_sizes",
        "network": record["network"],
        "linear": None,
        "origins": np.full(min(len(levels), 4), np.nan),
    }
    added = {"sizes": sizes, "chances": np.zeros((*levels.shape, 2)), "unknowns": None}
    return _without(record, "network") | added | {"levels": levels}


def _constant_input(record: dict[str, Any]) -> Any:
    transfer = copy(record["transfer"])
    transfer._has_constant = True
    return transfer


def _adaptive_ensemble(record: dict[str, Any]) -> dict[str, Any]:
    """Return the one wide network that is the mean of a TA-MLP's several."""
    networks, first = record["networks"], record["networks"][0]
    sizes, n_features = first["sizes"], len(first["stand_ins"])
    inner = 4 * first["n_inner"] + first["gated"] * (2 * n_features + 1)
    cut = 4 * n_features * first["n_input_inner"]
    for size, n_inputs in zip(sizes, [n_features, *sizes], strict=False):
        cut += size * (first["transfer"].n_params(n_inputs) + inner)
    params = np.array([network["params"] for network in networks])
    readouts = params[:, cut:].reshape(len(networks), sizes[-1] + 1, -1)
    parts = params[:, :cut], readouts[:, :-1], readouts[:, -1].mean(axis=0)
    layers = _without(first, "params", "stand_ins") | {
        "sktransfer_record": "adaptive_layers",
        "n_features": n_features,
    }
    return {
        "sktransfer_record": "adaptive_network",
        "transfers": [layers] * len(networks),
        "sizes": sizes[-1:] * len(networks),
        "params": np.concatenate([part.ravel() for part in parts]),
        "offsets": np.zeros(sizes[-1] * len(networks)),
        "gains": np.full(sizes[-1] * len(networks), 1 / len(networks)),
        "stand_ins": first["stand_ins"],
        "stiffness": 1.0,
        "linear": False,
        "frozen": False,
    }


RECORDS: dict[str, Any] = {
    "estimator": _estimator,
    "network": _network,
    "constant_input": _constant_input,
    "adaptive_ensemble": _adaptive_ensemble,
    "spread": _spread,
    "background": lambda record: record | {"n_rows": len(record["cells"]) // 2},
}
