"""From pickle version 2 to 3: the networks trained in batches."""

from typing import Any


def _without(record: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in names}


RECORDS: dict[str, Any] = {
    # There was a table for each fold, and the last served new rows.
    "lookup": lambda record: record | {"table": record["table"][-1]},
    "means_encoder": lambda record: _without(record, "shown", "fingerprints", "folds"),
}
