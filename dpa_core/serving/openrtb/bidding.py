"""From a bid request to a bid response."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from dpa_core.clock import to_datetime
from dpa_core.serving.delivery import Delivery, Lookup, request_id
from dpa_core.serving.names import domains_over
from dpa_core.serving.openrtb.native import fill_assets, markup, read_native
from dpa_core.serving.openrtb.objects import BidRequest, Channel, Imp
from dpa_core.serving.openrtb.privacy import allows_personal_data
from dpa_core.serving.request import AdRequest, Page, User

_DEVICES = {1: "mobile", 2: "desktop", 3: "tv", 4: "phone", 5: "tablet", 7: "tv"}
_NATIVE_MARKUP = 4
_MOST_PLACEMENTS = 10
_SPARE_ADS = 3
"""Asked for beyond the placements, in case some cannot fill the assets."""
_MOST_IMPS = 10


@dataclass(frozen=True)
class Bidder:
    delivery: Delivery
    currency: str
    base_url: str
    count: Callable[[AdRequest], None]
    """Told of each impression that dpa could bid on, whether or not it does, unless it is a test."""

    def respond(self, request: BidRequest, now: int, lookup: Lookup | None = None) -> dict[str, Any] | None:
        """None is no bid. Currencies are never converted."""
        if request.cur and self.currency not in map(str.upper, request.cur):
            return None
        user, advertisers = self.user(request, now), set[str]()
        imps = [imp for imp in request.imp if self._is_open(imp)][:_MOST_IMPS]
        bids = [bid for imp in imps for bid in self._bids(request, imp, user, now, advertisers, lookup)]
        return {"id": request.id, "cur": self.currency, "seatbid": [{"bid": bids}]} if bids else None

    def _is_open(self, imp: Imp) -> bool:
        comparable = not imp.bidfloor or imp.bidfloorcur.upper() == self.currency
        trackable = not imp.secure or self.base_url.startswith("https:")
        return imp.native is not None and comparable and trackable and not imp.pmp.private_auction

    def user(self, request: BidRequest, now: int) -> User | None:
        """None where no personal data may be used."""
        if not allows_personal_data(request, self.delivery.settings.tcf_vendor_id):
            return None
        user = request.user
        age = to_datetime(now).year - (user.yob or 0)
        return User(
            id=user.buyeruid or user.id,
            age=str(age) if 0 < age < 150 else None,
            gender=user.gender,
            location=user.ext.location,
            device=_DEVICES.get(request.device.devicetype or 0),
        )

    def _bids(
        self,
        request: BidRequest,
        imp: Imp,
        user: User | None,
        now: int,
        advertisers: set[str],
        lookup: Lookup | None,
    ) -> Iterator[dict[str, Any]]:
        """An advertiser has one ad on the page, across all its impressions."""
        if not (read := imp.native and read_native(imp.native)):
            return
        native, wrapped = read
        places = min(native.plcmtcnt, _MOST_PLACEMENTS)
        page = _page(request, imp, user is not None, advertisers)
        asked = AdRequest(request_id(now), now, user or User(), page, places + _SPARE_ADS)
        if not request.test:
            self.count(asked)
        for ad in self.delivery.ads(asked, on_exchange=True, lookup=lookup):
            product, assets = ad.products[0], fill_assets(native, ad)
            insecure = imp.secure and not product.image_url.startswith("https:")
            domain = ad.domain or urlsplit(product.link).hostname or ""
            if not assets or insecure or _is_blocked(domain, request):
                continue
            (ticket,) = self.delivery.issue(asked, ad, counted=not request.test)
            click, shown, win, bill = self.delivery.urls(
                self.base_url, ticket, "click", "impression", "win", "bill"
            )
            creative = markup(native, assets, click, shown)
            yield {
                "id": ticket.id,
                "impid": imp.id,
                "price": math.ceil(1000 * ad.pctr * ad.bid_micros) / 1_000_000,
                "nurl": f"{win}?price=${{AUCTION_PRICE}}",
                "burl": f"{bill}?price=${{AUCTION_PRICE}}",
                "adm": to_json({"native": creative} if wrapped else creative).decode(),
                "mtype": _NATIVE_MARKUP,
                "adomain": [domain],
                "cat": ad.categories,
                "cid": f"{ad.advertiser_id}/{ad.campaign_id}",
                "crid": f"{ad.advertiser_id}/{product.product_id}",
                "iurl": product.image_url,
            }
            advertisers.add(ad.advertiser_id)
            if not (places := places - 1):
                return


def _is_blocked(domain: str, request: BidRequest) -> bool:
    """For an advertiser that names no domain, the engine cannot tell: its links do."""
    return not set(domains_over(domain)).isdisjoint(map(str.casefold, request.badv))


def _page(request: BidRequest, imp: Imp, personal: bool, shown: set[str]) -> Page:
    channel = request.site or request.app or Channel()
    search = channel.search if personal else None
    words = (search, channel.content.title, channel.keywords, channel.content.keywords)
    return Page(
        site=channel.domain or channel.bundle or channel.id,
        section=imp.tagid,
        languages=request.wlang or request.wlangb,
        text=" ".join(filter(None, words)) or None,
        floor_cpm_micros=math.ceil(imp.bidfloor * 1_000_000),
        carousel=False,
        blocked_advertisers=(*request.badv, *shown),
        blocked_categories=request.bcat,
    )
