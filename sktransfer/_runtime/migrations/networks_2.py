"""From pickle version 2 to 3: the networks trained in batches."""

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


RECORDS: dict[str, Any] = {
    "estimator": _estimator,
    "network": _network,
    "spread": _spread,
    "background": lambda record: record | {"n_rows": len(record["cells"]) // 2},
}
