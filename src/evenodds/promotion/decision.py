"""What the gate decided, rule by rule, and the wording that its reasons share."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class GateRule:
    name: str
    passed: bool
    reason: str
    evidence: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class GateDecision:
    candidate: str
    rules: list[GateRule]

    @property
    def passed(self) -> bool:
        return all(rule.passed for rule in self.rules)

    @property
    def objections(self) -> str:
        return " ".join(rule.reason for rule in self.rules if not rule.passed)

    def to_dict(self) -> dict[str, Any]:
        return {"candidate": self.candidate, "passed": self.passed, "rules": [asdict(rule) for rule in self.rules]}


def shown(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"


def signed(value: float) -> str:
    return "an undefined amount" if math.isnan(value) else f"{value:+.3f}"


def listed(groups: Sequence[str]) -> str:
    more = f" and {len(groups) - 3} more" if len(groups) > 3 else ""
    return f"the group{'s' if len(groups) > 1 else ''} {', '.join(map(repr, groups[:3]))}{more}"
