"""What a check reports."""

from dataclasses import dataclass
from typing import Literal

Area = Literal["settings", "stores", "versions", "freshness"]
Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    area: Area
    level: Level
    message: str
    remedy: str | None = None
