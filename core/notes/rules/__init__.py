"""The rule-based note reader.

A note passes through `layout` (statements and their times), `lexicon` (words to terms), `forms` (tick boxes), `scope`
(plans, history, negation), `attachment` (what describes what), `facts` (findings) and `timeline` (which is the latest).
"""

from .reader import RuleReader

__all__ = ["RuleReader"]
