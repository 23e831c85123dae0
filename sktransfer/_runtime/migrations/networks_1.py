"""From pickle version 1 to 2: the networks trained in batches."""

from typing import Any

RECORDS: dict[str, Any] = {}
