"""If-then rules, extracted from a fitted network."""

from .._runtime.storage import publish
from ._conditions import HasWord, Interval, Levels, Period
from ._extract import extract_rules
from ._report import Rule
from ._ruleset import RuleSet
from ._steepen import steepen, trace_windows

__all__ = [
    "HasWord",
    "Interval",
    "Levels",
    "Period",
    "Rule",
    "RuleSet",
    "extract_rules",
    "steepen",
    "trace_windows",
]

publish(__name__)
