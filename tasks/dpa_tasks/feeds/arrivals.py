"""The files that wait in the inbox, and what their folders say of them.

A shop's files may lie deeper than `inbox/KIND/`, in `ADVERTISER/`. Its products also have `partial/` and
`confirmed/`.
"""

from collections.abc import Collection
from dataclasses import dataclass

from dpa_core.feeds.kinds import PAYLOAD_KINDS
from dpa_core.feeds.settings import EDITION_KINDS, PRODUCT_KINDS
from dpa_core.store.files import StoredFile
from dpa_core.workspace import Workspace
from dpa_tasks.feeds.writers import finished_files

MAPPING_FILE = "mapping.toml"
PARTIAL, CONFIRMED = "partial", "confirmed"

SHOP_KINDS = (*PRODUCT_KINDS, *PAYLOAD_KINDS)
"""Those whose files often do not name their advertiser."""


@dataclass(frozen=True)
class Arrival:
    kind: str
    name: str
    advertiser: str | None
    mapping: str | None
    """The name of its mapping file."""
    partial: bool
    confirm: bool


def find_arrivals(workspace: Workspace, kind: str) -> list[Arrival]:
    """Events by name. Editions replace one another, so they go in the order in which they were written."""
    stored = {file.name: file for file in workspace.files.walk(f"inbox/{kind}")}
    arrivals = {name: each for name, file in stored.items() if (each := _describe(kind, file, stored))}
    finished = finished_files(workspace.files, [stored[name] for name in arrivals], workspace.settings.inbox)
    if kind in EDITION_KINDS:
        finished.sort(key=lambda file: file.written_at)
    return [arrivals[file.name] for file in finished]


def _describe(kind: str, file: StoredFile, stored: Collection[str]) -> Arrival | None:
    """Any other folder is the writer's own business."""
    _, _, *folders, name = file.name.split("/")
    owners = folders[:1] if kind in SHOP_KINDS and folders and folders[0] not in (PARTIAL, CONFIRMED) else []
    marks = set(folders[len(owners) :])
    known = {PARTIAL, CONFIRMED} if kind in PRODUCT_KINDS else set()
    if name == MAPPING_FILE or marks - known or (owners and owners[0][:1] in ("", ".")):
        return None
    mappings = ("/".join(["inbox", kind, *within, MAPPING_FILE]) for within in (owners, []))
    mapping = next((each for each in mappings if each in stored), None)
    return Arrival(kind, file.name, next(iter(owners), None), mapping, PARTIAL in marks, CONFIRMED in marks)
