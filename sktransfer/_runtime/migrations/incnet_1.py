"""From pickle version 1 to 2: IncNet."""

from typing import Any

RECORDS: dict[str, Any] = {}
