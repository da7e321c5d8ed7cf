"""Which experiment is reported, and which of its buckets are compared.

What was asked comes first, then `[experiment]`, then the log. Whatever is read from the log is flagged.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import get_args

import polars as pl

from dpa_core.campaigns.advertisers import DpaType
from dpa_core.errors import DpaError
from dpa_core.reporting.flags import Flag
from dpa_core.reporting.sizes import Sizes, known_sizes, measured_sizes
from dpa_core.reporting.tallies import Tallies
from dpa_core.serving.experiment_settings import NO_EXPERIMENT, NO_MODEL, BucketSettings, ExperimentSettings

_CONTROL = re.compile(r"(?i)control|ctrl|baseline|holdout|^(base|default|off|a|0)$")
_TEST = re.compile(r"(?i)test|treat|variant|challenger|experiment")
_MOST_BUCKETS = 50
_LISTED = 10


@dataclass(frozen=True)
class Question:
    experiment: str | None = None
    control: str | None = None
    test: str | None = None
    shares: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Design:
    id: str | None
    tallies: Tallies
    """Of its buckets alone."""
    planned: Mapping[str, BucketSettings]
    """Empty, unless the settings describe this experiment."""
    buckets: Sequence[str]
    control: str | None
    sizes: Sizes
    flags: tuple[Flag, ...]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each test bucket, with the control."""
        return [(name, self.control) for name in self.buckets if self.control and name != self.control]

    def trending_pair(self) -> tuple[str, str] | None:
        """The most alike of the buckets with Trending-Prospecting and without, else test and control."""
        named = [pair for pair in self.pairs if len(self.pairs) == 1 or pair[0].lower() == "test"]
        plain = named[0] if len(named) == 1 else None
        if self.planned.keys() >= set(self.buckets):
            traits = {name: _traits(self.planned[name]) for name in self.buckets}
        elif plain:
            return plain
        else:
            served = self.tallies.types.filter(dpa_type="trending")["bucket"].to_list()
            traits = {name: {"trending"} if name in served else set() for name in self.buckets}
        ranked = sorted(
            ((len(traits[one] ^ traits[other]), self.control not in (one, other)), (one, other))
            for one, other in permutations(self.buckets, 2)
            if "trending" in traits[one] - traits[other]
        )
        return ranked[0][1] if ranked and (len(ranked) == 1 or ranked[0][0] < ranked[1][0]) else plain


def find_design(tallies: Tallies, settings: ExperimentSettings, question: Question) -> Design | None:
    """None when no event has a bucket."""
    tallies = tallies.where(pl.col("bucket") != "")
    if tallies.days.is_empty():
        if question != Question():
            raise DpaError("No event of this period has a bucket, so there is no experiment to choose from.")
        return None
    tallies = _with_unlabelled_kinds_joined(tallies)
    chosen, flags = _choose_experiment(tallies, settings, question.experiment)
    if chosen is not None:
        tallies = tallies.where(pl.col("experiment_id") == chosen)
    seen = set(tallies.days["bucket"])
    if settings.id and not _describes(settings, chosen, seen):
        text = (
            f"[experiment] in dpa.toml is not used. It has the id {_listed([settings.id])} and the buckets "
            f"{_listed(sorted(settings.buckets))}, and the log has {_listed(sorted(seen))}"
            f"{f' under the id {_listed([chosen])}' if chosen else ''}."
        )
        flags.append(Flag("settings_unused", text, warning=not chosen or chosen == settings.id))
        settings = NO_EXPERIMENT
    buckets = sorted(seen | settings.buckets.keys())
    for name in filter(None, [question.control, question.test, *(question.shares or ())]):
        if name not in buckets:
            raise DpaError(f"No bucket is named {name!r}. This experiment has {_listed(buckets)}.")
    control, doubts = _choose_control(buckets, settings, question)
    if control and question.test:
        buckets = [control, question.test]
    elif len(buckets) > _MOST_BUCKETS:
        text = f"The log has {len(buckets):,} buckets, too many to compare. Give --control and --test."
        buckets, control, doubts = [], None, [Flag("too_many_buckets", text, warning=True)]
    buckets.sort(key=lambda name: name != control)
    sizes = _sizes(tallies, buckets, settings, question.shares) if len(buckets) > 1 else Sizes()
    flags += [*doubts, *sizes.flags, *_crossovers(tallies)]
    return Design(chosen or None, tallies, settings.buckets, buckets, control, sizes, tuple(flags))


def _with_unlabelled_kinds_joined(tallies: Tallies) -> Tallies:
    """Where whole kinds of event have buckets and no `experiment_id`, they are of the only experiment."""
    named = tallies.days.filter(pl.col("experiment_id") != "")
    unnamed = tallies.days.filter(experiment_id="")
    kinds = ("requests", "impressions", "clicks", "conversions")
    mixed = any(named[kind].sum() and unnamed[kind].sum() for kind in kinds)
    same_buckets = set(unnamed["bucket"]) <= set(named["bucket"])
    ids = named["experiment_id"].unique()
    return tallies.under(ids[0]) if len(ids) == 1 and same_buckets and not mixed else tallies


def _describes(settings: ExperimentSettings, chosen: str | None, seen: set[str]) -> bool:
    if chosen:
        return chosen == settings.id and not seen.isdisjoint(settings.buckets)
    return seen <= settings.buckets.keys()


def _choose_experiment(
    tallies: Tallies, settings: ExperimentSettings, asked: str | None
) -> tuple[str | None, list[Flag]]:
    """The empty id is that of events with none. None means all events, whatever their ids."""
    seen = tallies.days.group_by("experiment_id").agg(
        whole=pl.col("bucket").n_unique() > 1, ads=(pl.col("impressions") + pl.col("clicks")).sum() > 0
    )
    ends = tallies.spans.group_by("experiment_id").agg(pl.col("last").max())
    seen = seen.join(ends, on="experiment_id", how="left")
    seen = seen.sort("whole", "ads", "last", "experiment_id", descending=True, nulls_last=True)
    ids = list(seen["experiment_id"])
    if asked is not None and asked not in ids:
        raise DpaError(f"No event of this period has the experiment_id {asked!r}. They have {_listed(ids)}.")
    if asked is not None or len(ids) == 1:
        return asked or ids[0], []
    if settings.id not in ids and not seen["whole"].any():
        text = f"No experiment_id has two buckets, so the buckets of {_listed(ids)} are compared by name."
        return None, [Flag("experiments_pooled", text, warning=True)]
    chosen = next((each for each in ids if each == settings.id), ids[0])
    why = "the one in dpa.toml" if chosen == settings.id else "the latest"
    others = _listed([each for each in ids if each != chosen])
    text = f"The buckets compared are those of {_listed([chosen])}, {why}. For {others}, give --experiment."
    return chosen, [Flag("other_experiments", text)]


def _choose_control(
    buckets: Sequence[str], settings: ExperimentSettings, question: Question
) -> tuple[str | None, list[Flag]]:
    if question.test and question.test == question.control:
        raise DpaError(f"{question.test!r} cannot be both the test and the control.")
    if len(buckets) == 1:
        return None, [Flag("one_bucket", f"{_listed(buckets)} is the only bucket, so nothing is compared.")]
    names = [name for name in buckets if name != question.test]
    if question.control or (settings.id and settings.control in names):
        return question.control or settings.control, []
    guesses = (
        [name for name in names if name.lower() == "control"],
        [name for name in names if _CONTROL.search(name)],
        [name for name in names if question.test or not _TEST.search(name)] if len(buckets) == 2 else [],
    )
    if guess := next((each for each in guesses if len(each) == 1), None):
        text = f"{_listed(guess)} is taken to be the control, going by the names. --control names another."
        return guess[0], [Flag("control_by_name", text)]
    text = (
        f"Nothing tells which of {_listed(buckets)} is the control, so they are not compared. "
        "Name it with --control, or in [experiment] in dpa.toml."
    )
    return None, [Flag("no_control", text, warning=True)]


def _sizes(
    tallies: Tallies, buckets: Sequence[str], settings: ExperimentSettings, given: Mapping[str, float] | None
) -> Sizes:
    if given:
        if not all(1e-6 <= given.get(name, 0) <= 1 for name in buckets):
            raise DpaError(f"Give a share from 0.000001 to 1 for each of {_listed(buckets)}.")
        return known_sizes(tallies, {name: given[name] for name in buckets}, "given")
    if settings.buckets.keys() >= set(buckets):
        return known_sizes(tallies, {name: settings.buckets[name].share for name in buckets}, "dpa.toml")
    return measured_sizes(tallies, buckets)


def _crossovers(tallies: Tallies) -> Iterator[Flag]:
    users = tallies.users.unique(["user", "bucket"])["user"]
    if count := users.filter(users.is_duplicated()).n_unique():
        text = f"{count:,} users are in more than one bucket, which blurs the differences between them."
        yield Flag("users_in_two_buckets", text, warning=True)


def _traits(bucket: BucketSettings) -> set[str]:
    """Its DPA types, and whatever else it sets."""
    types = set[str](get_args(DpaType) if bucket.dpa_types is None else bucket.dpa_types)
    others = bucket.models.model_dump(exclude_defaults=True) | bucket.auction.model_dump(exclude_unset=True)
    if others.get("lookalike") == NO_MODEL:
        types.discard("trending")
        del others["lookalike"]
    return types | {f"{name}={value}" for name, value in others.items()}


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name}"' if name else "the events with no id" for name in names[:_LISTED])
    return shown + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")
