"""From pickle version 2 to 3: IncNet.

The columns' ranges move to the stream's encoder, and the trends become a slope for each end
of each column.
"""

from typing import Any

import numpy as np


def _trends(old: dict[str, Any], n_outputs: int) -> dict[str, Any] | None:
    if not len(old["columns"]):
        return None
    slopes = np.zeros((2, len(old["lows"]), n_outputs))
    reaches = np.zeros(len(old["lows"]))
    is_above = (old["sides"] > 0).astype(int)
    slopes[is_above, old["columns"]] = old["slopes"] / old["spans"][:, None]
    reaches[old["columns"]] = old["reach"] * old["spans"]
    return {"sktransfer_record": "stream_trends", "slopes": slopes, "reaches": reaches}


def _stream(old: dict[str, Any]) -> dict[str, Any]:
    new, ranges = dict(old), old["extrapolation"]
    del new["extrapolation"], new["categorical"]
    new["drift_scale"] = new.pop("agility", 1.0)
    new["encoder"] = old["encoder"] | {name: ranges[name] for name in ("lows", "highs")}
    return new | {"trends": _trends(ranges, len(old["network"]["noise"]))}


RECORDS: dict[str, Any] = {"stream": _stream}
