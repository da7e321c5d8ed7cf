"""`[stores]` in `dpa.toml`."""

from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from dpa_core.section import Section


class StoreSettings(Section):
    database: SecretStr | None = None
    """PostgreSQL for the ledger, locks and campaigns, as postgresql://USER@HOST/NAME. Default: dpa.db."""
    files: str | None = Field(None, pattern=r"^(s3://[^/\s@:?#]+(/[^\s?#]*)?|/.+)$")
    """Events, checkpoints and the inbox, as s3://BUCKET/PREFIX or a shared folder. Default: the workspace."""
    redis: SecretStr | None = None
    """What ad servers share, as redis://HOST:PORT/NUMBER or rediss://. Default: serving/state.db."""
    redis_password: SecretStr | None = None
    """For a URL that has none. Give it as DPA_STORES__REDIS_PASSWORD."""

    @field_validator("database")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("it must look like postgresql://USER@HOST/NAME")
        return url or None  # an empty one would reach libpq's default server

    @field_validator("redis")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("it must look like redis://HOST:PORT/NUMBER")
        return url or None

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if bool(self.database) != bool(self.files):
            raise ValueError("set both database and files, as every machine must see the same of each")
        return self
