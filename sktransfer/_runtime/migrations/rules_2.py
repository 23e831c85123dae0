"""From rule set version 2, with a tally for each class, to version 3."""

from typing import Any


def _condition(item: dict[str, Any]) -> dict[str, Any]:
    return item | {"is_flag": False, "is_old": True}


def _is_unchecked(item: dict[str, Any]) -> bool:
    """Tell whether a condition's SQL may misread text. A date's format came from one cell."""
    return item["kind"] == "word" or bool(item.get("calendar", {}).get("format"))


def _tallies(old: dict[str, Any]) -> list[dict[str, Any]]:
    n_classes, merged = len(old["classes"]), dict[str, Any]()
    for hits, label, network_label, rows, weight, sums in old["tallies"]:
        empty = {
            "hits": hits,
            "rows": 0,
            "weight": 0.0,
            "sums": [0.0] * (n_classes or len(sums)),
            "squares": [],
            "taught": [0.0] * n_classes * (old["form"] == "list"),
        }
        tally = merged.setdefault(hits, empty)
        tally["rows"] = rows and tally["rows"] + rows
        tally["weight"] += weight
        # The squares of uneven weights were not kept.
        tally["squared_weights"] = (
            tally["rows"] if tally["rows"] == tally["weight"] else None
        )
        for k, total in [(label, weight)] if n_classes else enumerate(sums):
            tally["sums"][k] += total
        if tally["taught"]:
            tally["taught"][network_label] += weight
    return list(merged.values())


def upgrade(old: dict[str, Any]) -> dict[str, Any]:
    """Return the document of version 3."""
    rules = [
        rule | {"conditions": list(map(_condition, rule["conditions"]))}
        for rule in old["rules"]
    ]
    unfit = {c["feature"] for r in rules for c in r["conditions"] if _is_unchecked(c)}
    return old | {
        "rules": rules,
        "unfit_for_sql": sorted(unfit),
        "tallies": _tallies(old),
    }
