"""The ad server's secrets."""

import secrets

from dpa_core.serving.settings import ServingSettings
from dpa_core.serving.state.interface import State

SECRETS = ("api_key", "url_secret")


def api_key(state: State, settings: ServingSettings) -> str:
    return settings.api_key.get_secret_value() if settings.api_key else state.secret("api_key")


def url_secret(state: State, settings: ServingSettings) -> str:
    return settings.url_secret.get_secret_value() if settings.url_secret else state.secret("url_secret")


def new_secret() -> str:
    return secrets.token_hex(24)
