import polars as pl

from dpa_core.features.logged import prepare
from dpa_core.serving.names import names_over

MOBILE = ["Mobile", "phone", "Tablet", "iPhone 15", "iPad", "android", "app_ios"]
OTHER = ["desktop", "tv", "Android TV", "kiosk"]


def test_targeting_and_the_slot_feature_take_the_same_devices_for_mobile():
    devices = pl.DataFrame({"device": [*MOBILE, *OTHER]})

    featured = devices.filter(prepare(devices, ["slot_device"])["slot_device"] == "mobile")

    assert featured["device"].to_list() == MOBILE
    assert [device for device in devices["device"] if "mobile" in names_over("device", device)] == MOBILE
