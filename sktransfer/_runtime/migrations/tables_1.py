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
    return {"sktransfer_record": "schema", "fields": fields, "phrases": []}


def _means_encoder(record: dict[str, Any]) -> dict[str, Any]:
    inner = record["inner"]
    return record | {"inner": inner | {"columns": record["sources"][inner["inputs"]]}}


RECORDS: dict[str, Any] = {
    "schema": _schema,
    "encoder": lambda record: record | {"inputs": record["columns"]},
    "density_columns": lambda record: (
        record | {"sources": np.arange(len(record["whole"]))}
    ),
    "means_encoder": _means_encoder,
}
