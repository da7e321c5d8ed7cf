"""Loading one file: clean its rows, leave out what is already stored, and commit them as one batch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import polars as pl

from dpa_core.errors import DpaError
from dpa_core.feeds.cleaning import Reading
from dpa_core.feeds.duplicates import Distinct, Sieve, earlier_load
from dpa_core.feeds.faults import BadRow
from dpa_core.feeds.implied import with_implied
from dpa_core.feeds.intake import Intake
from dpa_core.feeds.intake import Progress as Progress
from dpa_core.feeds.kinds import KINDS, PAYLOAD_KINDS, find_kind
from dpa_core.feeds.mapping import Mapping, TimeRules
from dpa_core.feeds.parquet import FrameTable
from dpa_core.feeds.payloads.rows import FOREIGN_VALUE
from dpa_core.feeds.payloads.table import PayloadTable, holds_payloads
from dpa_core.feeds.rejects import Rejects
from dpa_core.feeds.repeats import find_repeats, without_repeats
from dpa_core.feeds.source import Table, inspect_source
from dpa_core.feeds.staging import Staging
from dpa_core.feeds.tables import open_table
from dpa_core.store.batch_log import printable_name
from dpa_core.store.batches import BatchWriter, Origin
from dpa_core.store.events import EventStore


class FileChangedError(DpaError):
    """The file was written to while it was read. Nothing was stored."""


@dataclass(frozen=True)
class IngestReport:
    """Every row of the file is accepted, a duplicate, rejected, ignored or forgotten."""

    source: str
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    """Why rows were rejected, with the number of each, commonest first."""
    examples: Sequence[BadRow] = ()
    """The first row rejected for each reason."""
    conflicts: int = 0
    """The duplicates whose content differs from the event that is kept under their id."""
    conflicting_ids: Sequence[str] = ()
    """The first few."""
    batches: dict[str, int] = field(default_factory=dict)
    """By kind, where something was stored. Only payloads give two kinds."""
    rejects_file: str | None = None
    notes: Sequence[str] = ()
    preview: pl.DataFrame = field(default_factory=pl.DataFrame, compare=False, repr=False)
    """The first good rows, as they were read."""
    forgotten: int = 0
    """Good rows of forgotten users, and those that point to their events."""
    forgotten_rejects: int = 0
    """The rejected rows that the rejects file leaves out, as they name a forgotten user."""
    left_out: dict[str, int] = field(default_factory=dict)
    """What is no fault, and not wanted: rows by the mapping's rule, and payloads' events by name."""

    @property
    def batch(self) -> int | None:
        return next(iter(self.batches.values()), None)

    @property
    def ignored(self) -> int:
        return sum(self.left_out.values())


def ingest_frame(
    store: EventStore, kind: str, frame: pl.DataFrame, currency: str = "USD", source: str = "frame"
) -> IngestReport:
    """Loads raw rows that are already in memory, as if they were a file named `source`."""
    with _loading([store], source, Reading(find_kind(kind), Mapping(), currency=currency)) as load:
        return load.table(FrameTable(frame))


def ingest_path(
    stores: Sequence[EventStore], path: Path, reading: Reading, progress: Progress | None = None
) -> IngestReport:
    """Loads the file into the last of the stores, less what any of them holds."""
    progress, mapping, check_unchanged = progress or _no_progress, reading.mapping, watch(path)
    try:
        progress("checking", 0.0)
        source = inspect_source(path)
        with ThreadPoolExecutor(1) as beside, _loading(stores, str(path), reading) as load:
            digest = beside.submit(source.digest).result
            load = replace(load, digest=digest, check_unchanged=check_unchanged, progress=progress)
            if reading.kind.name in PAYLOAD_KINDS and not mapping.columns and holds_payloads(source):
                return load.payloads(PayloadTable(source, reading.sole_advertiser, reading.currency))
            return load.table(open_table(source, mapping.columns.values(), sheet=mapping.sheet))
    except (DpaError, OSError, EOFError, UnicodeError):
        check_unchanged()  # half a file often looks like a broken one
        raise


def watch(path: Path) -> Callable[[], None]:
    """A check that the file is still as it is now."""
    before = _state(path)

    def check_unchanged() -> None:
        if _state(path) != before:
            raise FileChangedError(f"{path} changed while it was read. Load it again once it is complete.")

    return check_unchanged


def _no_progress(_stage: str, _share: float) -> None:
    pass


@dataclass(frozen=True)
class _Load:
    """Nothing is stored before the whole file has been read and judged."""

    stores: Sequence[EventStore]
    name: str
    reading: Reading
    scratch: Path
    rejects: Rejects
    digest: Callable[[], str | None] = lambda: None
    check_unchanged: Callable[[], None] = lambda: None
    progress: Progress = _no_progress

    def table(self, table: Table) -> IngestReport:
        intake = self._read(table, self.reading)
        intake.check_columns()
        report = self._store([intake])
        if not report.conflicts:
            return report
        note = (
            f"{report.conflicts:,} of the duplicates differ from the event kept under the same event_id, "
            f"such as {', '.join(map(repr, report.conflicting_ids))}. An id must stand for one event, across "
            "all advertisers."
        )
        return replace(report, notes=[*report.notes, note])

    def payloads(self, table: PayloadTable) -> IngestReport:
        """Both kinds are stored, whichever was asked for. Their duplicates are expected to differ."""
        mapping = self.reading.mapping.model_copy(update={"time": TimeRules()})
        tables: tuple[Table, Table] = (table, table.searches)
        intakes = [
            self._read(rows, replace(self.reading, kind=KINDS[kind], mapping=mapping))
            for kind, rows in zip(PAYLOAD_KINDS, tables, strict=True)
        ]
        report = self._store(sorted(intakes, key=lambda intake: intake.kind != self.reading.kind.name))
        pixel, searches = (intake.staging.rows for intake in intakes)
        notes = [f"Read as payloads. Pixel rows, one for each item: {pixel:,}. Searches: {searches:,}."]
        if table.foreign_values:
            notes.append(
                f"Events whose value is not in {self.reading.currency}: {table.foreign_values:,}. It is kept "
                f"as text, in {FOREIGN_VALUE}."
            )
        left_out = dict(table.ignored.most_common()) | report.left_out
        return replace(report, left_out=left_out, notes=[*notes, *dict.fromkeys(report.notes)])

    def _read(self, table: Table, reading: Reading) -> Intake:
        intake = Intake(self.name, table, reading, self.scratch, self.rejects, self.progress)
        self.digest()  # it reads the file too
        self.check_unchanged()
        return intake

    def _store(self, intakes: Sequence[Intake]) -> IngestReport:
        good, bad = sum(intake.staging.rows for intake in intakes), self.rejects.count
        if bad > good:
            raise DpaError(
                f"{self.name} is refused, as {bad:,} of its {bad + good:,} rows are bad. The commonest fault "
                f"is first met in {self.rejects.examples()[0].describe()}."
            )
        filled = [intake for intake in intakes if intake.staging.rows]
        report = IngestReport(
            source=self.name,
            duplicates=good,
            rejected=bad,
            reasons=dict(self.rejects.reasons.most_common()),
            examples=self.rejects.examples(),
            notes=[note for intake in intakes for note in intake.notes],
            preview=(filled or intakes)[0].preview,
            left_out=dict(sum((intake.left_out for intake in intakes[1:]), intakes[0].left_out)),
        )
        for intake in filled:
            report = self._commit(intake.staging, report)
        return report

    def _commit(self, staging: Staging, report: IngestReport) -> IngestReport:
        store, kind, source = self.stores[-1], staging.kind, printable_name(self.name)
        origin = Origin(
            kind,
            source,
            staging.fingerprint,
            self.digest(),
            self.reading.mapping.digest,
            self.reading.sole_advertiser,
        )
        with store.database.connected(), store.new_batch(kind) as writer:
            tombstones = self.stores[0].tombstones(kind)  # under the lock, so that no forgetting is missed
            if earlier := earlier_load(self.stores, origin):
                report = replace(
                    report, notes=[*report.notes, f"Already loaded from {earlier.origin.source}."]
                )
            if not earlier or earlier.incomplete or tombstones:
                sieve = Sieve(self.stores, kind, tombstones, earlier)
                report = self._write_new_events(sieve, staging, writer, report)
            if report.rejected and not report.rejects_file:
                name = f"rejects/{kind}/{source[:50]}.{uuid4().hex[:8]}.jsonl"
                left_out = self.rejects.save(store.files, name, tombstones)
                report = replace(report, rejects_file=store.files.locate(name), forgotten_rejects=left_out)
            batch = writer.commit(origin, earlier.batch if earlier else None)
        return replace(report, batches=report.batches | {kind: batch}) if batch else report

    def _write_new_events(
        self, sieve: Sieve, staging: Staging, writer: BatchWriter, report: IngestReport
    ) -> IngestReport:
        """Until here, the report counts every good row as a duplicate."""
        repeats, stored_ids = find_repeats(staging), sieve.stored_ids(staging)
        for number, piece in enumerate(staging.pieces):
            if number not in repeats and sieve.passes_whole(piece, stored_ids):
                accepted = len(piece.identities)
                for draft in piece.drafts:
                    writer.take(draft)
                report = replace(
                    report, accepted=report.accepted + accepted, duplicates=report.duplicates - accepted
                )
            else:
                new = sieve.new_events(without_repeats(piece.read(piece.columns), repeats.get(number)))
                writer.overlaps(new.earlier_batches)
                for stored_kind, events in with_implied(sieve.kind, new.events):
                    writer.add(stored_kind, events)
                report = _counting(report, new)
            self.progress("storing", (number + 1) / len(staging.pieces))
        return report


def _counting(report: IngestReport, new: Distinct) -> IngestReport:
    return replace(
        report,
        accepted=report.accepted + len(new.events),
        duplicates=report.duplicates - len(new.events) - new.forgotten,
        forgotten=report.forgotten + new.forgotten,
        conflicts=report.conflicts + len(new.conflicts),
        conflicting_ids=sorted({*report.conflicting_ids, *new.conflicts.unique().bottom_k(3)})[:3],
    )


@contextmanager
def _loading(stores: Sequence[EventStore], name: str, reading: Reading) -> Iterator[_Load]:
    with TemporaryDirectory(prefix="dpa-ingest-") as scratch:
        yield _Load(stores, name, reading, Path(scratch), Rejects(Path(scratch)))


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
