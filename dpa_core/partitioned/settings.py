"""`[spark]` in `dpa.toml`."""

import re

from pydantic import Field, field_validator

from dpa_core.section import Section

_CREDENTIAL = re.compile(
    r"Env\.(PGPASSWORD|AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN|DPA_STORES(__\w+)?)$"
    r"|\.s3a\.(.+\.)?(secret\.key|session\.token)$",
    re.IGNORECASE,
)
_OWN_KEYS = {"spark.master": "master", "spark.pyspark.python": "python"}
"""The first would override its key, and Spark would ignore the second."""


class SparkSettings(Section):
    master: str | None = Field(None, min_length=1)
    """Validate and train the click model on this Spark, such as spark://HOST:7077. Default: one process."""
    partitions: int = Field(16, ge=1, le=1024)
    """Users are divided into this many parts, which train side by side. Best one for each executor core."""
    rounds: int = Field(4, ge=1)
    """How often a large window's partitions are merged. More follows change better, and takes longer."""
    python: str | None = None
    """The executors' Python, in which this dpa is installed. Default: PYSPARK_PYTHON, else the driver's."""
    conf: dict[str, str | int | float | bool] = Field({})
    """Spark's own properties, with quoted keys: { "spark.executor.memory" = "2g" }."""

    @field_validator("conf")
    @classmethod
    def _holds_no_credential(cls, conf: dict[str, object]) -> dict[str, object]:
        if key := next(filter(_CREDENTIAL.search, conf), None):
            raise ValueError(
                f"Spark would pass {key} around in clear. Give the stores' credentials in the environment "
                "of the executors' machines"
            )
        return conf

    @field_validator("conf")
    @classmethod
    def _leaves_our_keys_alone(cls, conf: dict[str, object]) -> dict[str, object]:
        if key := next((key for key in conf if key in _OWN_KEYS), None):
            raise ValueError(f"in place of {key}, set `{_OWN_KEYS[key]}` in [spark]")
        return conf
