"""`[broad_audience]` in `dpa.toml`."""

from pydantic import Field

from dpa_core.section import Section


class BroadAudienceSettings(Section):
    look_back_days: int = Field(30, ge=1)
    """CPAs are measured on the clicks of this many days."""
    max_step: float = Field(0.25, gt=0, le=1)
    """Every 6 hours, a modifier may be multiplied or divided by at most 1 plus this."""
    prior_conversions: float = Field(10, gt=0)
    """It takes about this many to move a type's estimate away from what wider results suggest."""
    exploration: float = Field(0.5, ge=0, le=3)
    """Each type bids this many standard errors above its estimate, so that an unlucky start can be mended."""
    caution: float = Field(1.5, ge=0, le=5)
    """A campaign bids this many of its own standard errors lower, so that chance seldom breaks its target."""
    initial_conversion_rate: float = Field(0.01, gt=0, lt=1)
    """Assumed for a click while the network has next to none."""
