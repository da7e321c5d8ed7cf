"""Bad rows, counted and written as JSON Lines."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from dpa_core.feeds.faults import BadRow
from dpa_core.store.files import FileStore


class Rejects:
    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "rejects.jsonl"
        self._first: dict[str, BadRow] = {}
        self.reasons: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return self.reasons.total()

    def add(self, bad_rows: Iterable[BadRow]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            for bad in bad_rows:
                self._first.setdefault(bad.cause, bad)
                self.reasons[bad.cause] += 1
                file.write(json.dumps(vars(bad), default=str) + "\n")

    def examples(self) -> list[BadRow]:
        """The first row with each cause, commonest cause first."""
        return [self._first[cause] for cause, _ in self.reasons.most_common()]

    def save(self, files: FileStore, name: str) -> Path:
        with self._path.open("rb") as rows, files.create(name) as file:
            shutil.copyfileobj(rows, file)
        return files.path(name)
