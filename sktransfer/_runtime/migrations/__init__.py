"""Bringing stored data up to date, one format version at a time.

A migration sees only dicts, lists and arrays, and imports none of the model's classes,
so it keeps working however those change. Pickles and rule sets count their own versions.
"""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, TypeAlias

from . import fsm_2, incnet_1, incnet_2, networks_1, networks_2, tables_1, tables_2

#: Takes stored data, which it must not change, and returns that of the next version.
Migration: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]


def migrate(
    stored: dict[str, Any], migrations: Sequence[Migration], what: str
) -> dict[str, Any]:
    """Apply the migrations that data lacks. The first leads from version 1 to 2."""
    stored, latest = dict(stored), len(migrations) + 1
    version = stored.pop("format_version", None)
    if version not in range(1, latest + 1):
        raise ValueError(
            f"This {what} has format version {version!r}, and this release reads "
            f"versions up to {latest}. Upgrade sktransfer to open it."
        )
    for migration in migrations[version - 1 :]:
        stored = migration(stored)
    return stored


def _by_record(*parts: dict[str, Migration]) -> Migration:
    """Return the migration that rewrites each record by its tag, inner records first.

    An estimator's own attributes have the tag "estimator".
    """

    def rewrite(record: dict[str, Any]) -> dict[str, Any]:
        tag = record.get("sktransfer_record", "estimator")
        record = {name: visit(value) for name, value in record.items()}
        for part in parts:
            record = part[tag](record) if tag in part else record
        return record

    def visit(value: Any) -> Any:
        if type(value) is dict and "sktransfer_record" in value:
            return rewrite(value)
        return list(map(visit, value)) if type(value) is list else value

    return rewrite


_PICKLES = [
    _by_record(tables_1.RECORDS, networks_1.RECORDS, incnet_1.RECORDS),
    _by_record(tables_2.RECORDS, networks_2.RECORDS, incnet_2.RECORDS, fsm_2.RECORDS),
]
PICKLE_VERSION = len(_PICKLES) + 1


def upgrade_pickle(state: dict[str, Any], estimator: type) -> dict[str, Any]:
    """Return an estimator's attributes, with defaults for parameters added since."""
    defaults = {
        name: parameter.default
        for name, parameter in signature(estimator).parameters.items()
        if parameter.default is not parameter.empty
    }
    return defaults | migrate(state, _PICKLES, estimator.__name__)
