"""The demo's shops. The ad server itself plays their sites."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpa_core.workspace import Workspace

PROGRESS_FILE = "demo.json"
FIRST_STOCK_AT = 0
"""Every demo's catalogs start alike, with the stock of this time."""

_DAILY_BUDGET = 500


def is_demo(workspace: "Workspace") -> bool:
    return (workspace.home / PROGRESS_FILE).exists()


def open_shops(workspace: "Workspace", server_url: str) -> None:
    """Stocks a demo workspace once, and from then on only points its links at the server's address."""
    if not is_demo(workspace):
        return
    from dpa_core.simulation.shops import Shops
    from dpa_core.simulation.world import World

    base_url = (workspace.settings.serving.public_url or server_url).rstrip("/")
    shops = Shops(World(), workspace, f"{base_url}/demo")
    if not shops.stock(FIRST_STOCK_AT):
        shops.update(shops.catalog(FIRST_STOCK_AT).select("advertiser_id", "product_id", "link", "image_url"))
    if not workspace.editions.history("campaigns"):
        shops.campaign(workspace.home / "demo-campaigns.toml", _DAILY_BUDGET)
