"""Pickles that hold versioned plain data, and no private class."""

import sys
from dataclasses import fields
from importlib import import_module
from typing import Any, ClassVar

import numpy as np


def publish(module_name: str) -> None:
    """Make pickles refer to a module's classes by their public path."""
    module = sys.modules[module_name]
    for name in module.__all__:
        if isinstance(member := getattr(module, name), type):
            member.__module__ = module_name


class Record:
    """A dataclass that is stored as a dict of its fields, under a lasting tag.

    The tags and the fields' names are the stored format: a change to either needs a
    migration in `migrations`.
    """

    by_tag: ClassVar[dict[str, type]] = {}
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str) -> None:
        cls.tag = tag
        Record.by_tag[tag] = cls


def to_plain(value: Any) -> Any:
    """Turn records, and lists of them, into dicts."""
    if isinstance(value, Record):
        names = [field.name for field in fields(value)]  # type: ignore[arg-type]
        plain = {name: to_plain(getattr(value, name)) for name in names}
        return {"sktransfer_record": value.tag, **plain}
    return [to_plain(item) for item in value] if type(value) is list else value


def from_plain(value: Any) -> Any:
    """Undo `to_plain`."""
    if type(value) is dict and "sktransfer_record" in value:
        content = {name: from_plain(item) for name, item in value.items()}
        if (tag := content.pop("sktransfer_record")) not in Record.by_tag:
            import_module(".migrations.retired", __package__)
        return Record.by_tag[tag](**content)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return np.array(value)  # From a memory map, say. Streams learn in place.
    return [from_plain(item) for item in value] if type(value) is list else value
