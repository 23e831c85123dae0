"""From rule set version 1, a classifier's list, to version 2."""

from typing import Any

import numpy as np


def _condition(item: dict[str, Any]) -> dict[str, Any]:
    # Version 1 did not note the other levels, nor match spellings.
    if "levels" in item:
        return item | {"kind": "levels", "lookalikes": None}
    return item | {"kind": "interval", "lenient": False}


def upgrade(old: dict[str, Any]) -> dict[str, Any]:
    """Return the document of version 2."""
    classes = old["classes"]
    outcomes = [*old["rules"], {"label": old["default"]}]
    counts = np.zeros((len(outcomes), len(classes)))
    for hits, label, _, weight in old["tallies"]:
        counts[(hits + "1").index("1"), label] += weight
    # Version 1 worked its probabilities out when asked, with one more row in each rule.
    labels = [classes.index(outcome["label"]) for outcome in outcomes]
    prior = np.eye(len(classes))[labels] + 1 / len(classes)
    counts = counts * np.array(old["class_weights"], float)
    counts += prior * float(old["row_weight"]) / 2
    with np.errstate(all="ignore"):
        shares = (counts / counts.sum(axis=1, keepdims=True)).tolist()
    *rules, default = (
        outcome | {"values": own} for outcome, own in zip(outcomes, shares, strict=True)
    )
    return old | {
        "form": "list",
        "loss": "log_loss",
        "rules": [
            rule | {"conditions": list(map(_condition, rule["conditions"]))}
            for rule in rules
        ],
        "default": default,
        "class_dtype": None,
        "never_negative": [],
        "is_vector": True,
        "tallies": [[*kind, None, weight, []] for *kind, weight in old["tallies"]],
        "agreement": None,
        "size_curve": [],
    }
