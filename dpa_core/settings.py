"""`dpa.toml`."""

from pathlib import Path

from dpa_core.section import Section


class Settings(Section):
    currency: str = "USD"


def load_settings(path: Path) -> Settings:
    return Settings()
