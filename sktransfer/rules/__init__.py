"""If-then rules, extracted from a fitted network."""

from .._runtime.storage import publish
from ._conditions import Interval, Levels
from ._extract import extract_rules
from ._ruleset import Rule, RuleSet
from ._trace import trace_windows

__all__ = ["Interval", "Levels", "Rule", "RuleSet", "extract_rules", "trace_windows"]

publish(__name__)
