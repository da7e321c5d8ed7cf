"""Loading one catalog or location file: read it, compare it with what is live, and commit."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from uuid import uuid4

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.comparing import Totals
from dpa_core.catalog.completing import each_reason
from dpa_core.catalog.feed import Feed
from dpa_core.catalog.mapping import FeedMapping
from dpa_core.catalog.reading import Reading
from dpa_core.catalog.staging import FeedKind, Staging
from dpa_core.catalog.updating import Rules, Update, apply
from dpa_core.errors import DpaError
from dpa_core.feeds.faults import BadRow
from dpa_core.feeds.ingest import Progress, watch
from dpa_core.feeds.rejects import Rejects
from dpa_core.store.tombstones import Tombstones

_FEW_ROWS = 10
_COLUMNS_SHOWN = 10


@dataclass(frozen=True)
class Load:
    kind: FeedKind
    path: Path
    mapping: FeedMapping
    advertiser: str | None
    workspace_currency: str


@dataclass(frozen=True)
class Staged:
    """A feed's exact aggregates, before anything is committed."""

    kind: FeedKind
    source: str
    format: str
    partial: bool
    totals: Sequence[Totals]
    """One for each advertiser."""
    reasons: dict[str, int]
    """Why rows were rejected, with the number of each, commonest first."""
    examples: Sequence[BadRow]
    """The first row rejected for each reason."""

    def total(self, name: str) -> int:
        return sum(getattr(totals, name) for totals in self.totals)

    @property
    def accepted(self) -> int:
        return self.total("accepted")

    @property
    def duplicates(self) -> int:
        return self.total("duplicates")

    @property
    def rejected(self) -> int:
        return sum(self.reasons.values())


@dataclass(frozen=True)
class FeedReport(Staged):
    updates: Sequence[Update]
    notes: Sequence[str]
    rejects_file: str | None

    def summary(self) -> list[str]:
        """As sentences, the counts first."""
        counts = f"{self.accepted:,} accepted, {self.duplicates:,} duplicates, {self.rejected:,} rejected"
        lines = [f"{self.source}: {counts} ({self.format})."]
        lines += [line for update in self.updates for line in _described(update)]
        lines += [f"{self.reasons[bad.cause]:,} like {bad.describe()}." for bad in self.examples]
        if self.rejects_file:
            lines.append(f"The rejected rows are in {self.rejects_file}.")
        return [*lines, *self.notes]


def load_feed(
    catalogs: Catalogs, load: Load, rules: Rules, check: Callable[[Staged], None] | None, progress: Progress
) -> FeedReport:
    with TemporaryDirectory(prefix="dpa-feed-") as folder, TemporaryFile() as scratch:
        rejects = Rejects(Path(folder))
        staging = Staging(load.kind, scratch, rejects.add, load.mapping.repeated_ids)
        reading = _read(load, staging, rules, progress)

        def staged(totals: Sequence[Totals]) -> Staged:
            reasons, name = dict(rejects.reasons.most_common()), reading.feed.format.name
            return Staged(load.kind, rules.source, name, rules.partial, totals, reasons, rejects.examples())

        def checks(totals: Sequence[Totals]) -> None:
            _check_rows(staged(totals))
            if check:
                check(staged(totals))

        progress("storing", 0.0)
        updates = apply(catalogs, staging, rules, checks)
        rejects_file = None
        if rejects.count and not rules.dry_run:
            name = f"rejects/{load.kind}/{uuid4().hex[:12]}.jsonl"
            rejects.save(catalogs.files, name, Tombstones(0, {}))
            rejects_file = catalogs.files.locate(name)
        figures = staged([update.totals for update in updates])
        notes = list(_notes(reading, figures))
        return FeedReport(**vars(figures), updates=updates, notes=notes, rejects_file=rejects_file)


def _read(load: Load, staging: Staging, rules: Rules, progress: Progress) -> Reading:
    check_unchanged = watch(load.path)
    try:
        progress("checking", 0.0)
        reading = Reading(
            Feed(load.path, load.kind, load.mapping), staging, load.advertiser, rules.shop, progress
        )
        reading.read(load.mapping.time, load.workspace_currency)
    finally:  # half a file often looks like a broken one
        check_unchanged()
    return reading


def _check_rows(feed: Staged) -> None:
    good = feed.accepted + feed.duplicates
    if feed.rejected > (max(good, _FEW_ROWS) if good else 0):
        raise DpaError(
            f"{feed.source} is refused, as {feed.rejected:,} of its {feed.rejected + good:,} rows are bad. "
            f"The commonest fault is first met in {feed.examples[0].describe()}."
        )


def _described(update: Update) -> Iterator[str]:
    totals = update.totals
    if not (totals.added or totals.changed or totals.removed):
        yield f"{totals.advertiser}: nothing changes."
    else:
        version = f" (version {update.edition.number})" if update.edition else ""
        yield (
            f"{totals.advertiser}: {totals.added:,} added, {totals.changed:,} changed, "
            f"{totals.removed:,} removed, {totals.after:,} in all{version}."
        )
    for name, samples in totals.samples.items():
        if samples and not update.edition:
            more = ", ..." if getattr(totals, name) > len(samples) else ""
            yield f"{name.capitalize()}: {', '.join(samples)}{more}"
    for reason, count in each_reason(totals.unservable).items():
        yield f"{count:,} cannot be served: the product {reason}."
    if totals.spared:
        yield f"{totals.spared:,} stay as they were, since a rejected row names them."
    if update.doubt and not update.edition:
        yield f"It needs --confirm: {update.doubt}."


def _notes(reading: Reading, feed: Staged) -> Iterator[str]:
    for rule, count in reading.left_out.items():
        yield f"{count:,} rows are left out {rule}."
    if unread := reading.feed.unread:
        more = f" and {len(unread) - _COLUMNS_SHOWN:,} more" if len(unread) > _COLUMNS_SHOWN else ""
        yield f"Columns that are not read: {', '.join(name[:60] for name in unread[:_COLUMNS_SHOWN])}{more}."
    if reading.staging.repeats == "commonest" and feed.duplicates:
        yield "Of the rows with one id, the commonest stands for the product. The others count as duplicates."
    for name, count in sum((totals.defaulted for totals in feed.totals), Counter[str]()).items():
        yield f"{count:,} products give no {name}, and are taken as {reading.staging.defaults[name]}."
