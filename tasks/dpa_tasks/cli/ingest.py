"""`dpa ingest`."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import KINDS
from dpa_core.feeds.settings import EDITION_KINDS, PRODUCT_KINDS
from dpa_tasks.cli.allocators import spare_the_allocators
from dpa_tasks.cli.options import AsJson, Home
from dpa_tasks.printing import printable

if TYPE_CHECKING:
    from dpa_core.catalog.loading import FeedReport, Staged
    from dpa_core.feeds.ingest import IngestReport, Progress
    from dpa_core.workspace import Workspace

_COUNTS = ("accepted", "duplicates", "rejected")
_EVENT_COUNTS = (*_COUNTS, "forgotten", "conflicts", "ignored")
_FEED_COUNTS = (*_COUNTS, "conflicts", "added", "changed", "removed", "servable")


def _kind_argument(kinds: Collection[str]) -> Any:
    def known(kind: str) -> str:
        if kind not in kinds:
            raise typer.BadParameter(f"{kind!r} is not one of {', '.join(kinds)}.")
        return kind

    return typer.Argument(help=f"One of {', '.join(kinds)}.", callback=known)


EventKind = Annotated[str, _kind_argument(KINDS)]


@dataclass(frozen=True)
class _Options:
    kind: str
    mapping: Path | None
    advertiser: str | None
    partial: bool
    confirm: bool
    dry_run: bool


@dataclass(frozen=True)
class _Loaded:
    lines: list[str]
    figures: dict[str, Any]
    """For --json."""


_Load = Callable[[Path, "Progress"], _Loaded]


def ingest(
    kind: Annotated[str, _kind_argument([*KINDS, *EDITION_KINDS])],
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, TSV, JSON, Parquet, Excel or (catalogs) XML; plain or gzipped. Campaigns are TOML."
        ),
    ],
    mapping: Annotated[
        Path | None, typer.Option(help="A TOML file that maps the file's columns to ours.")
    ] = None,
    advertiser: Annotated[
        str | None, typer.Option(help="The advertiser that all the rows belong to.")
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Catalogs and locations: change only what the file gives.")
    ] = False,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Catalogs and locations: take a feed that has shrunk sharply.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Store nothing; show what would happen.")
    ] = False,
    as_json: AsJson = False,
    home: Home = None,
) -> None:
    """Load events, catalogs, locations or campaigns. A file loads whole, less its bad rows, or not at all."""
    spare_the_allocators()
    from dpa_core.workspace import Workspace

    if (partial or confirm) and kind not in PRODUCT_KINDS:
        raise typer.BadParameter("--partial and --confirm are for catalog and locations.")
    if (mapping or advertiser) and kind == "campaigns":
        raise typer.BadParameter("A campaigns file names its advertisers, and takes no mapping.")
    workspace = Workspace.open(home)
    loader = _events if kind in KINDS else _feeds if kind in PRODUCT_KINDS else _campaigns
    loaded, refused = [], []
    with loader(workspace, _Options(kind, mapping, advertiser, partial, confirm, dry_run)) as load:
        for path in files:
            try:
                with _progress_bar(path) as progress:
                    loaded.append(load(path, progress))
            except DpaError as error:
                refused.append(str(error))
                print(f"dpa: {error}", file=sys.stderr)
                continue
            if not as_json:
                print("\n  ".join(loaded[-1].lines))
    if as_json:
        counts = _EVENT_COUNTS if kind in KINDS else _FEED_COUNTS if kind in PRODUCT_KINDS else _COUNTS
        totals = _totals([each.figures for each in loaded], counts)
        print(json.dumps({**totals, "dry_run": dry_run, "refused": refused}, indent=2))
    if loaded and kind in ("pixel", "catalog") and not (dry_run or partial):
        _warn_of_low_matches(workspace, advertiser)
    if refused:
        raise typer.Exit(1)


@contextmanager
def _events(workspace: "Workspace", options: _Options) -> Iterator[_Load]:
    from dpa_tasks.ingest import loader, summary

    def described(report: "IngestReport") -> _Loaded:
        figures = {
            "file": report.source,
            **{name: getattr(report, name) for name in (*_EVENT_COUNTS, "reasons", "batch", "notes")},
            "rejects_file": report.rejects_file,
        }
        if not options.dry_run:
            return _Loaded(summary(report), figures)
        return _Loaded([*summary(report), *_preview_lines(report)], {**figures, "preview": _preview(report)})

    with loader(workspace, options.kind, options.mapping, options.advertiser, options.dry_run) as load:
        yield lambda path, progress: described(load(path, progress))


@contextmanager
def _feeds(workspace: "Workspace", options: _Options) -> Iterator[_Load]:
    from dpa_tasks.catalogs import load_catalog

    replaced: set[str] = set()

    def check(feed: "Staged") -> None:
        again = replaced.intersection(totals.advertiser for totals in feed.totals)
        if again and not (options.partial or options.confirm):
            raise DpaError(
                f"{feed.source} is refused: as a full feed, it would replace what this command loaded "
                f"for {min(again)}. Load it with --partial to add to that, or with --confirm."
            )

    def load(path: Path, progress: "Progress") -> _Loaded:
        report = load_catalog(workspace, path, check=check, progress=progress, **asdict(options))
        replaced.update(totals.advertiser for totals in report.totals)
        return _Loaded(_lines(report.summary(), options), _feed_figures(report))

    yield load


@contextmanager
def _campaigns(workspace: "Workspace", options: _Options) -> Iterator[_Load]:
    from dpa_core import clock
    from dpa_core.broad_audience.adjusting import adjust_bids
    from dpa_core.campaigns.loading import load_campaigns

    def load(path: Path, _progress: "Progress") -> _Loaded:
        report = load_campaigns(workspace.catalogs, path, options.dry_run)
        if report.edition:
            adjust_bids(workspace, clock.now(), move=False)  # a new broad campaign cannot bid until then
        return _Loaded(_lines(report.summary(), options), {"file": report.source, **asdict(report)})

    yield load


def _warn_of_low_matches(workspace: "Workspace", advertiser: str | None) -> None:
    from dpa_core.catalog.matching import measure_matches

    if not workspace.catalogs.live():
        return
    rules = workspace.settings.advertisers
    for match in measure_matches(workspace.events, workspace.catalogs, rules, advertiser=advertiser):
        if match.cause:
            rate = f"{match.rate:.1%} of {match.advertiser}'s recent pixel events match its catalog"
            print(printable(f"Only {rate}: {match.cause}. `dpa match` says what mends it."), file=sys.stderr)


def _lines(summary: list[str], options: _Options) -> list[str]:
    return [*map(printable, summary), *(["Dry run: nothing was stored."] if options.dry_run else [])]


def _feed_figures(report: "FeedReport") -> dict[str, Any]:
    from dpa_core.catalog.completing import each_reason

    advertisers = {
        update.totals.advertiser: {
            **{name: getattr(update.totals, name) for name in ("before", "after", *_FEED_COUNTS, "samples")},
            "unservable": each_reason(update.totals.unservable),
            "version": update.edition and update.edition.number,
            "doubt": update.doubt,
        }
        for update in report.updates
    }
    return {
        "file": report.source,
        "format": report.format,
        **{name: report.total(name) for name in _FEED_COUNTS},
        "rejected": report.rejected,
        "reasons": report.reasons,
        "rejects_file": report.rejects_file,
        "notes": report.notes,
        "advertisers": advertisers,
    }


def _totals(files: list[dict[str, Any]], counts: Collection[str]) -> dict[str, object]:
    """Totals over the files, then each file's own figures."""
    return {
        **{name: sum(file[name] for file in files) for name in counts},
        "reasons": sum((Counter(file.get("reasons")) for file in files), Counter[str]()),
        "files": files,
    }


@contextmanager
def _progress_bar(path: Path) -> Iterator["Progress"]:
    if not sys.stderr.isatty():
        yield lambda _stage, _share: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bars:
        stages: dict[str, progress.TaskID] = {}

        def show(stage: str, share: float) -> None:
            if stage not in stages:
                for earlier in stages.values():
                    bars.update(earlier, total=1, completed=1)
                stages[stage] = bars.add_task(f"{path.name}: {stage}", total=None)
            bars.update(stages[stage], total=1 if share else None, completed=share)

        yield show


def _preview_lines(report: "IngestReport") -> Iterator[str]:
    yield "Dry run: nothing was stored." + (" The first rows read as:" if len(report.preview) else "")
    # One line for each column, since logs are wider than terminals.
    lines = [[_shown(name), *map(_shown, cells)] for name, cells in _preview(report).items()]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        yield "  " + "  ".join(map(str.ljust, line, widths)).rstrip()


def _preview(report: "IngestReport") -> dict[str, list[str | None]]:
    """Each column's first cells, with money in units of the currency."""
    columns: dict[str, list[str | None]] = {}
    for column in report.preview if len(report.preview) else ():
        if column.name in ("cost_micros", "value_micros"):
            amounts = [None if micros is None else f"{Decimal(micros) / 10**6:f}" for micros in column]
            columns[column.name.removesuffix("_micros")] = amounts
        else:
            columns[column.name] = column.cast(str).to_list()
    return columns


def _shown(cell: str | None) -> str:
    if cell is None:
        return "-"
    return printable(cell if len(cell) <= 32 else cell[:31] + "…")
