"""From pickle version 1 to 2: schemas and encoders."""

from typing import Any

RECORDS: dict[str, Any] = {}
