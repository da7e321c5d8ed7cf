"""The `[reports]` table."""

from pydantic import Field

from dpa_core.section import Section


class ReportSettings(Section):
    days: int = Field(14, ge=1, le=3660)
    """The daily report covers this many days."""
    min_conversions: int = Field(10, ge=1)
    """An advertiser counts towards happiness with this many conversions in each type or bucket compared."""
    conversion_margin: float = Field(0.01, ge=0)
    """How far a happy Conversion-Prospecting CPA may exceed its multiple of the retargeting CPA."""
    trending_margin: float = Field(0.1, ge=0)
    """How far a happy test bucket's CPA may exceed the control bucket's."""
