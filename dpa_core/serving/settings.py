"""`[serving]` in `dpa.toml`."""

from pydantic import Field, SecretStr

from dpa_core.section import Section


class ServingSettings(Section):
    public_url: str | None = Field(None, pattern=r"^https?://[^\s?#]+$")
    """Where browsers reach the ad server, for tracking URLs. Default: the address that was asked."""
    api_key: SecretStr | None = Field(None, min_length=16)
    """For conversions, explanations and previews. Default: the one made in serving/api_key."""
    url_secret: SecretStr | None = Field(None, min_length=16)
    """Seals the tracking URLs. Default: the one made in serving/url_secret."""
    tracking_hours: float = Field(24, gt=0, le=24 * 7)
    """How long an ad's impression and click URLs count. An older click still reaches the shop."""
    store_every_seconds: int = Field(60, ge=1)
    """Under steady traffic, how often acknowledged events are stored as a batch."""
    redis_wait_seconds: float = Field(0.25, gt=0, le=60)
    """How long an ad request waits for Redis, before it is served as if Redis were down."""
    max_body_bytes: int = Field(1 << 20, ge=1024)
    """A larger request is refused."""
    exchange_loss_limit: float = Field(20, ge=0, lt=10**12)
    """A campaign leaves the exchanges for the day once they cost this much beyond 1.25 times its billing."""
    tcf_vendor_id: int | None = Field(None, ge=1)
    """The network's id on IAB Europe's vendor list. Without one, no GDPR request counts as consenting."""
