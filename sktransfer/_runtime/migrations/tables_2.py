"""From pickle version 2 to 3: schemas and their fields."""

from typing import Any

from . import tables_fields  # noqa: F401  It registers the records of old fields.


def _score(record: dict[str, Any]) -> dict[str, Any]:
    # There was a column of weights for each fold, and the last served new rows.
    return record | {"weights": record["weights"][:, -1].astype(float)}


RECORDS: dict[str, Any] = {"text_score": _score, "sparse_score": _score}
