"""Settings that load, but do not fit the data."""

from collections.abc import Iterator

from dpa_core.clock import DAY
from dpa_core.feeds.kinds import KINDS
from dpa_core.store.events import Selection
from dpa_core.workspace import RECIPES, SETTINGS_FILE, Workspace
from dpa_tasks.doctor.findings import Finding

_FEATURE_LISTS = {"user_features", "product_features", "similarity_features"}
_RECENT_DAYS = 7


def check_features(workspace: Workspace) -> Iterator[Finding]:
    """Few logs supply all the default features, so only those that the user listed earn a warning."""
    yield Finding("settings", "ok", f"{SETTINGS_FILE} is valid.")
    for model in RECIPES:
        recipe = workspace.recipe(model)
        lists = _FEATURE_LISTS & recipe.settings.model_fields_set
        chosen = {name for key in lists for name in getattr(recipe.settings, key)}
        lacking = [name for name in recipe.unsupplied if name in chosen]
        if lacking and recipe.first_time() is not None:
            yield Finding(
                "settings",
                "warning",
                f"The {model} model trains without {', '.join(lacking)}, which the data does not supply.",
                f"Check the spelling in [models.{model}], or map the column when you load events.",
            )


def check_advertisers(workspace: Workspace) -> Iterator[Finding]:
    store, unseen = workspace.events, set(workspace.settings.advertisers)
    if not (batch := store.newest_batch()):
        return
    for kind in reversed(KINDS):  # impressions last: they are most of the data
        if not unseen or "advertiser_id" not in KINDS[kind].fields:
            continue
        if (span := store.span(kind, Selection(batch))) is None:
            continue
        recent = Selection(batch, span[1] - _RECENT_DAYS * DAY)
        for chunk in store.scan(kind, ["advertiser_id"], recent, ordered=False):
            unseen -= set(chunk["advertiser_id"].unique())
            if not unseen:
                break
    if unseen:
        yield Finding(
            "settings",
            "warning",
            f"These advertisers have settings, but no event in the last {_RECENT_DAYS} days of data: "
            f"{', '.join(map(repr, sorted(unseen)))}.",
            "Check each [advertisers.ID] against the advertiser_id in your files.",
        )
