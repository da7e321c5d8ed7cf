"""Loading event files into a workspace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dpa_core.feeds.cleaning import Reading
from dpa_core.feeds.ingest import IngestReport, Progress, ingest_path
from dpa_core.feeds.kinds import find_kind
from dpa_core.feeds.mapping import Mapping
from dpa_core.serving.state.journal import drain
from dpa_core.serving.state.opening import find_state
from dpa_core.store.events import EventStore
from dpa_core.store.local_files import LocalFiles
from dpa_core.store.sqlite import Sqlite
from dpa_core.workspace import Workspace
from dpa_tasks.printing import printable


def ingest_file(
    workspace: Workspace,
    kind: str,
    path: Path,
    mapping: Mapping | Path | None = None,
    advertiser: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> IngestReport:
    """Loads one file, whole or not at all. A refusal is a `DpaError`."""
    with loader(workspace, kind, mapping, advertiser, dry_run) as load:
        return load(path, progress)


def store_served_events(workspace: Workspace) -> None:
    """Those that the ad server has acknowledged and not yet stored, whether or not it is running."""
    if state := find_state(workspace):
        drain(state, workspace.events, workspace.settings.currency)


@contextmanager
def loader(
    workspace: Workspace, kind: str, mapping: Mapping | Path | None, advertiser: str | None, dry_run: bool
) -> Iterator[Callable[[Path, Progress | None], IngestReport]]:
    """Gives a function that loads files one after another.

    A dry run stores into a scratch store, so that it also finds the duplicates between its files.
    """
    mapping, advertiser = Mapping.from_options(mapping, advertiser)
    reading = Reading(find_kind(kind), mapping, advertiser, workspace.settings.currency)
    if not dry_run:
        yield lambda path, progress: ingest_path([workspace.events], Path(path), reading, progress)
        return
    with TemporaryDirectory(prefix="dpa-dry-run-") as scratch:
        stores = [workspace.events, EventStore(Sqlite(Path(scratch)), LocalFiles(Path(scratch)))]
        yield lambda path, progress: replace(
            ingest_path(stores, Path(path), reading, progress), batches={}, rejects_file=None
        )


def summary(report: IngestReport) -> list[str]:
    """The report as sentences, the counts first."""
    counts = f"{report.accepted:,} accepted, {report.duplicates:,} duplicates, {report.rejected:,} rejected"
    if report.forgotten:
        counts += f", {report.forgotten:,} of forgotten users"
    if report.ignored:
        counts += f", {report.ignored:,} ignored"
    batches = ", ".join(f"batch {number}" for number in report.batches.values())
    lines = [f"{report.source}: {counts}" + (f" ({batches})." if batches else ".")]
    if report.ignored:
        ignored = (f"{count:,} {printable(why)}" for why, count in report.left_out.items())
        lines.append(f"Ignored: {', '.join(ignored)}.")
    lines += [f"{report.reasons[bad.cause]:,} like {bad.describe()}." for bad in report.examples]
    if report.rejects_file:
        lines.append(f"The rejected rows are in {report.rejects_file}.")
    if report.forgotten_rejects:
        lines.append(f"It leaves out {report.forgotten_rejects:,} that name a forgotten user.")
    return [*lines, *report.notes]
