"""From pickle version 2 to 3: IncNet."""

from typing import Any

RECORDS: dict[str, Any] = {}
