"""From pickle version 2 to 3: FSM."""

from typing import Any

RECORDS: dict[str, Any] = {
    # There were codes for each fold, and the last served new rows.
    "buckets": lambda record: record | {"codes": record["codes"][-1]},
}
