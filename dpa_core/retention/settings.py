"""The `[retention]` table."""

from pydantic import Field

from dpa_core.section import Section

_LONGEST = 36_500


class RetentionSettings(Section):
    recent_versions: int = Field(10, ge=2)
    """Keep this many of each model's newest promoted versions, for `dpa rollback`."""
    version_days: int = Field(14, ge=0, le=_LONGEST)
    """Keep each day's last promoted version for this many days of data."""
    recent_checkpoints: int = Field(16, ge=1)
    """Keep this many of each model's newest checkpoints."""
    checkpoint_days: int = Field(35, ge=0, le=_LONGEST)
    """Keep each day's last checkpoint for this many days of data. Older rebuilds start from scratch."""
    run_days: int = Field(14, ge=1, le=_LONGEST)
    """Keep MLflow runs and Data Docs pages for this many days of data, and reports for this many days."""
    series_months: int = Field(2, ge=1)
    """Keep this many of each model's monthly "all windows" runs in MLflow."""
    catalog_versions: int = Field(10, ge=2)
    """Keep this many of each advertiser's newest catalogs and location feeds, for `dpa catalog undo`."""
    rejects_days: int = Field(30, ge=1, le=_LONGEST)
    """Keep files of rejected rows for this many days."""
    airflow_days: int = Field(30, ge=1, le=_LONGEST)
    """Keep Airflow's own logs and rows for this many days."""
    inbox_days: int | None = Field(None, ge=1, le=_LONGEST)
    """Delete your files from inbox/done this many days after they were loaded. Default: never."""
    event_days: int | None = Field(None, ge=1, le=_LONGEST)
    """Delete events older than this many days of data, once no model needs them. Default: never."""
