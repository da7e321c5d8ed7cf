"""`dpa.toml`. Each table's fields are defined beside the code that they set."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from dpa_core.broad_audience.settings import BroadAudienceSettings
from dpa_core.errors import DpaError
from dpa_core.feeds.settings import FeedName, FeedSettings, InboxSettings
from dpa_core.models.advertisers import AdvertiserSettings
from dpa_core.models.click import ClickSettings
from dpa_core.models.conversion import ConversionSettings
from dpa_core.models.lookalike import LookalikeSettings
from dpa_core.models.recommendations.settings import RecommendationsSettings
from dpa_core.models.translation.settings import TranslationSettings
from dpa_core.partitioned.settings import SparkSettings
from dpa_core.reporting.settings import ReportSettings
from dpa_core.retention.settings import RetentionSettings
from dpa_core.section import Section, describe_mistakes
from dpa_core.serving.auction_settings import AuctionSettings
from dpa_core.serving.experiment_settings import EXAMPLE, ExperimentSettings
from dpa_core.serving.settings import ServingSettings
from dpa_core.store.settings import StoreSettings


class Models(Section):
    click: ClickSettings = ClickSettings()
    """pCTR, every 15 minutes."""
    conversion: ConversionSettings = ConversionSettings()
    """pCONV, every 6 hours."""
    lookalike: LookalikeSettings = LookalikeSettings()
    """The trending-prospecting score, daily."""
    recommendations: RecommendationsSettings = RecommendationsSettings()
    """Similar products, complements, substitutes and popularity, daily."""
    translation: TranslationSettings = TranslationSettings()
    """The table from words of searches and pages to words of ads, daily."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DPA_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )

    currency: str = Field("USD", pattern="^[A-Z]{3}$")
    """The ISO 4217 code of all money in the workspace."""
    mlflow_url: str | None = None
    """Where a browser finds the MLflow UI, for links. Default: the tracking server's address."""
    stores: StoreSettings = StoreSettings()
    """Stores that several machines share. Give passwords in the environment, not here."""
    spark: SparkSettings = SparkSettings()
    """For windows of impressions that outgrow one machine."""
    models: Models = Models()
    serving: ServingSettings = ServingSettings()
    """The ad server. It reads this file when it starts."""
    auction: AuctionSettings = AuctionSettings()
    """How the ad server chooses ads."""
    experiment: ExperimentSettings = Field(ExperimentSettings(), examples=[EXAMPLE])
    """Buckets of users that are served differently, each from its own share of the budgets."""
    broad_audience: BroadAudienceSettings = BroadAudienceSettings()
    """How the bids of broad campaigns are set."""
    reports: ReportSettings = ReportSettings()
    """`dpa report` and the dpa_reports DAG."""
    retention: RetentionSettings = RetentionSettings()
    """What `dpa maintain` keeps."""
    advertisers: dict[str, AdvertiserSettings] = {}
    """One table for each advertiser that sets something."""
    inbox: InboxSettings = InboxSettings()
    """When a file in the inbox counts as finished."""
    feeds: dict[FeedName, FeedSettings] = {}
    """One table for each URL that `dpa feeds` and the dpa_feeds DAG fetch."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # the environment wins over the file


def load_settings(path: Path) -> Settings:
    try:
        return Settings(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DpaError(f"{path} is not TOML in UTF-8: {error}") from error
    except ValidationError as error:
        raise DpaError(f"{path} (or a DPA_ variable): {describe_mistakes(error)}") from error
    except SettingsError as error:
        raise DpaError(f"A DPA_ variable cannot be read; give lists as JSON: {error}") from error
