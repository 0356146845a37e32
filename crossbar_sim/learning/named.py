"""Learning rules by name."""

import re

from crossbar_sim.learning.buffered import AGAD, TTv2
from crossbar_sim.learning.mixed_precision import MixedPrecision
from crossbar_sim.learning.rule import SGD, Rule
from crossbar_sim.learning.tiki_taka import TikiTaka

RULES: dict[str, Rule] = {
    "sgd": SGD(),
    "tiki-taka": TikiTaka(),
    "ttv2": TTv2(),
    "agad": AGAD(),
    "mixed-precision": MixedPrecision(),
}


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def name_of(text: str) -> str:
    """The name in ``RULES`` that ``text`` spells, in any letter case."""
    for name in RULES:
        if _letters(name) == _letters(text):
            return name
    raise ValueError(f"unknown rule {text!r}: expected one of {list(RULES)}")


def as_rule(rule: Rule | str) -> Rule:
    """``rule``, or the one of that name."""
    if isinstance(rule, str):
        return RULES[name_of(rule)]
    if not isinstance(rule, Rule):
        raise TypeError(f"rule must be one of {list(RULES)} or an instance of a Rule, got {rule!r}")
    return rule
