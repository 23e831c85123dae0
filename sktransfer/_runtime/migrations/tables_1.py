"""From pickle version 1 to 2: schemas and encoders."""

from typing import Any

import numpy as np


def _schema(record: dict[str, Any]) -> dict[str, Any]:
    fields = [
        {"sktransfer_record": "number", "source": j, "parsed": parsed, "lenient": False}
        if levels is None
        else {
            "sktransfer_record": "category",
            "source": j,
            "levels": levels,
            "ordered": False,
        }
        for j, (levels, parsed) in enumerate(
            zip(record["levels"], record["parsed"], strict=True)
        )
    ]
    return {"sktransfer_record": "schema", "fields": fields, "unread": []}


def _means_encoder(record: dict[str, Any]) -> dict[str, Any]:
    inner, sources, means = record["inner"], record["sources"], record["means"]
    lookups = [
        {
            "sktransfer_record": "lookup",
            "inputs": [int(j)],
            "keys": None,
            "table": table[None],
        }
        for j, table in zip(sources[-len(means) :], means, strict=True)
    ]
    return {
        "sktransfer_record": "means_encoder",
        "inner": inner | {"columns": sources[inner["inputs"]]},
        "lookups": lookups,
        "shown": [],
        "fingerprints": np.empty(0, np.uint32),
        "folds": np.empty(0, np.int8),
    }


RECORDS: dict[str, Any] = {
    "schema": _schema,
    "encoder": lambda record: (
        record
        | {
            "inputs": record["columns"],
            "rising": np.zeros(len(record["columns"]), bool),
        }
    ),
    "density_columns": lambda record: (
        record
        | {"sources": np.arange(len(record["whole"])), "lattices": [], "buckets": []}
    ),
    "means_encoder": _means_encoder,
}
