"""An engine for each bucket of the experiment."""

from collections.abc import Collection, Iterable

from dpa_core.serving.buckets import Bucket
from dpa_core.serving.champions import Aliased
from dpa_core.serving.engine import Engine
from dpa_core.serving.experiment_settings import CHAMPION, NO_MODEL, BucketSettings, ExperimentSettings

_AS_USUAL = BucketSettings(share=1)


def bucket_engines(
    usual: Engine,
    buckets: Iterable[Bucket],
    experiment: ExperimentSettings,
    aliased: Aliased,
    like: Collection[Engine],
) -> dict[Bucket, Engine]:
    """They share all that they can with the usual engine, with each other, and with those `like` them."""
    engines = {usual.bucket: usual}
    for bucket in buckets:
        if bucket not in engines:
            own = experiment.buckets.get(bucket.name, _AS_USUAL)
            models = {
                model: None if alias == NO_MODEL else aliased[model, alias]
                for model, alias in own.models
                if alias != CHAMPION
            }
            engines[bucket] = Engine(
                usual.inventory,
                usual.champions.swap(models),
                usual.settings.model_copy(update=own.auction.model_dump(exclude_unset=True)),
                bucket,
                own.dpa_types,
                [*like, *engines.values()],
            )
    return engines
