"""The inbox: files dropped in `inbox/KIND/` are loaded, then moved out of the way."""

import logging
import os
from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from posixpath import dirname

from dpa_core.catalog.mapping import FeedMapping
from dpa_core.catalog.updating import Unconfirmed
from dpa_core.errors import DpaError, Unavailable
from dpa_core.feeds.ingest import FileChangedError
from dpa_core.feeds.mapping import Mapping
from dpa_core.feeds.settings import ALL_KINDS, EDITION_KINDS, PRODUCT_KINDS
from dpa_core.store.files import FileStore, StoredFile
from dpa_core.workspace import Workspace
from dpa_tasks.feeds.arrivals import CONFIRMED, PARTIAL, SHOP_KINDS, Arrival, find_arrivals
from dpa_tasks.feeds.deliveries import Delivery, DeliveryReport, Receipt, load_delivery
from dpa_tasks.feeds.writers import has_settled
from dpa_tasks.full_disk import full_disk
from dpa_tasks.ingest import store_served_events

_REASON = ".reason.txt"
_MAX_NAME_BYTES = 230  # leaves room for a number and _REASON

logger = logging.getLogger(__name__)


def load_inbox(workspace: Workspace, kinds: Collection[str] = ALL_KINDS) -> DeliveryReport:
    """Loads every finished file. Callers take turns, so each returns with all those files stored.

    A crash between loading and moving is harmless: the same file twice is loaded once.
    """
    store_served_events(workspace)
    report = DeliveryReport()
    for kind in (kind for kind in ALL_KINDS if kind in kinds):
        with workspace.database.lock(lock_of(kind)):
            _load_kind(workspace, kind, report)
    return report


def lock_of(kind: str) -> str:
    """Events do not wait for a large catalog."""
    return "inbox-editions" if kind in EDITION_KINDS else "inbox"


def refused_files(workspace: Workspace) -> list[str]:
    """Their paths or URLs."""
    files = workspace.files
    return [
        files.locate(file.name) for file in files.walk("inbox/refused") if not file.name.endswith(_REASON)
    ]


def delete_copies(workspace: Workspace) -> int:
    """Empties inbox/done and inbox/refused of all but editions, and returns the number of logs deleted."""
    copies = (file.name for folder in ("done", "refused") for file in workspace.files.walk(f"inbox/{folder}"))
    names = [name for name in copies if name.split("/")[2] not in EDITION_KINDS]
    workspace.files.delete(*names)
    return sum(not name.endswith(_REASON) for name in names)


def _load_kind(workspace: Workspace, kind: str, report: DeliveryReport) -> None:
    files, arrivals = workspace.files, find_arrivals(workspace, kind)
    waiting: set[str | None] = set()  # an update must not overtake one of its advertiser's that stays
    with ExitStack() as borrowed:
        names = sorted({arrival.mapping for arrival in arrivals if arrival.mapping})
        mappings = {name: borrowed.enter_context(files.borrow(name)) for name in names}
        broken = set(_broken_mappings(files, kind, mappings, report))
        for arrival in arrivals:
            if arrival.mapping in broken or arrival.advertiser in waiting:
                continue
            try:
                file = files.find(arrival.name)  # the files before it may have taken minutes
                if file and has_settled(files, file, workspace.settings.inbox):
                    _load(workspace, arrival, file, mappings.get(arrival.mapping or ""), report)
            except Exception as error:
                if isinstance(error, Unavailable) or full_disk(error):
                    raise  # no fault of the file's
                place = files.locate(arrival.name)
                logger.exception("%s failed", place)
                report.refused.append(f"{place} failed with {type(error).__name__}, and stays there.")
                if kind in EDITION_KINDS:
                    waiting.add(arrival.advertiser)


def _broken_mappings(
    files: FileStore, kind: str, mappings: dict[str, Path], report: DeliveryReport
) -> Iterator[str]:
    for name, path in mappings.items():
        try:
            (FeedMapping if kind in PRODUCT_KINDS else Mapping).read(path)
        except DpaError as error:
            fault = str(error).replace(str(path), files.locate(name))
            report.refused.append(
                f"{fault} The files in {files.locate(dirname(name))} wait until it is corrected."
            )
            yield name


def _load(
    workspace: Workspace, arrival: Arrival, file: StoredFile, mapping: Path | None, report: DeliveryReport
) -> None:
    """A file that has been replaced meanwhile stays, for the next run."""
    files, place = workspace.files, workspace.files.locate(file.name)
    try:
        receipt = _deliver(workspace, arrival, file, mapping)
    except FileChangedError:
        logger.info("%s is still being written, and waits for the next run.", place)
    except Unavailable:
        raise
    except DpaError as error:
        reason = f"{error}{_remedy(files, arrival, error)}"
        workspace.database.confirm_locks()
        target = _free_name(files, file.name, "refused")
        with files.create(f"{target}{_REASON}") as note:
            note.write(f"{reason}\n".encode(errors="replace"))
        if files.move(file, target):
            report.refused.append(f"{reason} It is now {files.locate(target)}.")
        else:
            files.delete(f"{target}{_REASON}")
    else:
        workspace.database.confirm_locks()  # or `dpa forget` may already have emptied inbox/done
        if not receipt.names_forgotten_users:
            files.move(file, _free_name(files, file.name, "done"))
        elif files.is_unchanged(file):
            files.delete(file.name)
        report.loaded.append(receipt.message)


def _deliver(workspace: Workspace, arrival: Arrival, file: StoredFile, mapping: Path | None) -> Receipt:
    """Its messages name the file in the inbox, and not this machine's copy."""
    place = workspace.files.locate(arrival.name)
    with workspace.files.borrow(arrival.name) as path:
        if not workspace.files.is_unchanged(file):  # the copy may be partly of each
            raise FileChangedError(place)
        delivery = Delivery(arrival.kind, path, arrival.advertiser, mapping, arrival.partial, arrival.confirm)
        try:
            receipt = load_delivery(workspace, delivery)
        except DpaError as error:
            error.args = (str(error).replace(str(path), place),)
            raise
    return replace(receipt, message=receipt.message.replace(str(path), place))


def _remedy(files: FileStore, arrival: Arrival, error: DpaError) -> str:
    """The inbox's way to give the options of `dpa ingest`."""
    if isinstance(error, Unconfirmed):
        confirmed = files.locate(f"{dirname(arrival.name)}/{CONFIRMED}")
        return f" To confirm it here, move it to {confirmed}/; for a partial update, to {PARTIAL}/."
    if arrival.kind in SHOP_KINDS and not arrival.advertiser and "--advertiser" in str(error):
        return f" To name the advertiser here, put it in inbox/{arrival.kind}/ADVERTISER/."
    return ""


def _free_name(files: FileStore, name: str, outcome: str) -> str:
    """`a.csv`, or `2-a.csv` if that is taken. Found by halves, as a feed may use one name every hour."""
    folder, _, own = name.replace("inbox/", f"inbox/{outcome}/", 1).rpartition("/")
    while len(os.fsencode(own)) > _MAX_NAME_BYTES:
        own = own[1:]

    def target(copy: int) -> str:
        return f"{folder}/{own}" if copy == 1 else f"{folder}/{copy}-{own}"

    def is_free(copy: int) -> bool:
        return not (files.find(target(copy)) or files.find(f"{target(copy)}{_REASON}"))

    free = next(2**power for power in count() if is_free(2**power))
    return target(bisect_left(range(free), True, lo=free // 2 + 1, key=is_free))
