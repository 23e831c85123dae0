"""From pickle version 2 to 3: FSM."""

from typing import Any

RECORDS: dict[str, Any] = {}
