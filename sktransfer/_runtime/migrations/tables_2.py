"""From pickle version 2 to 3: schemas, their fields, and encoders."""

from typing import Any

from . import tables_fields  # noqa: F401  It registers the records of old fields.


def _score(record: dict[str, Any]) -> dict[str, Any]:
    # There was a column of weights for each fold, and the last served new rows.
    return record | {"weights": record["weights"][:, -1].astype(float)}


def _lookup(record: dict[str, Any]) -> dict[str, Any]:
    # There was a table for each fold, and the last served new rows.
    is_by_number = record["keys"] is not None and len(record["inputs"]) == 1
    tag = "number_lookup" if is_by_number else "lookup"
    return record | {"sktransfer_record": tag, "table": record["table"][-1]}


RECORDS: dict[str, Any] = {
    "text_score": _score,
    "sparse_score": _score,
    "lookup": _lookup,
    "means_encoder": lambda record: record["inner"] | {"lookups": record["lookups"]},
}
