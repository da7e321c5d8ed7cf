"""The reports that a workspace keeps. Whoever changes them holds the lock `reports`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from hashlib import sha256

from dpa_core import clock
from dpa_core.store.schema.reports import reports
from dpa_core.workspace import Workspace

_REPORT = reports.c


@dataclass(frozen=True)
class Filed:
    key: str
    """From its content, so the same report made twice is kept once."""
    title: str
    last_day: str
    """Of its events. Empty when it has none."""
    files: list[str]
    made_at: int
    mlflow_run: str | None = None

    def name_of(self, file: str) -> str:
        """In the workspace's files."""
        return f"reports/{self.key}-{file}"


@dataclass(frozen=True)
class Archive:
    workspace: Workspace

    def list(self) -> tuple[Filed, ...]:
        """The latest data first, so that a backfill does not bury today's report."""
        query = reports.select().order_by(_REPORT.last_day.desc(), _REPORT.made_at.desc())
        with self.workspace.database.read() as connection:
            return tuple(Filed(**row) for row in connection.execute(query).mappings())

    def find(self, key: str) -> Filed | None:
        with self.workspace.database.read() as connection:
            row = connection.execute(reports.select().where(_REPORT.key == key)).mappings().first()
        return Filed(**row) if row else None

    def read(self, filed: Filed, file: str) -> bytes:
        return self.workspace.files.read(filed.name_of(file))

    def add(self, title: str, last_day: str, files: Mapping[str, str]) -> Filed:
        """The files of a known report are written again, as a removal may have stopped halfway."""
        key = sha256("".join(files.values()).encode()).hexdigest()[:16]
        filed = Filed(key, title, last_day, [*files], clock.now())
        for name, text in files.items():
            with self.workspace.files.create(filed.name_of(name)) as file:
                file.write(text.encode())
        if known := self.find(key):
            return self.update(replace(known, made_at=filed.made_at))
        with self.workspace.database.write() as connection:
            connection.execute(reports.insert().values(asdict(filed)))
        return filed

    def update(self, filed: Filed) -> Filed:
        with self.workspace.database.write() as connection:
            connection.execute(reports.update().where(_REPORT.key == filed.key).values(asdict(filed)))
        return filed

    def expired(self) -> tuple[Filed, ...]:
        """By the clock, since a report on old dates is wanted too. The first in the list always stays."""
        before = clock.now() - self.workspace.settings.retention.run_days * clock.DAY
        return tuple(filed for filed in self.list()[1:] if filed.made_at < before)

    def remove(self, filed: Filed) -> None:
        """Its files go first, since its row is how a repeat finds them."""
        self.workspace.files.delete(*map(filed.name_of, filed.files))
        with self.workspace.database.write() as connection:
            connection.execute(reports.delete().where(_REPORT.key == filed.key))
