import pytest

from lowtide.carbon import regions

US = ["BPAT", "CISO", "ERCO", "PGE", "PJM", "SC", "north"]


@pytest.mark.parametrize(
    ("name", "region"),
    [
        *((name, "CISO") for name in ("CISO", "US-CAL-CISO", "caiso", "us-west-1", "CAISO_NORTH", "West US")),
        ("us-east-1", "PJM"),
        ("us-east-1a", "PJM"),
        ("us-east1", "SC"),
        ("us-west1-b", "BPAT"),
        ("ERCOT", "ERCO"),
        ("North", "north"),
        ("eu-west-1", None),
        ("US-CAL-PJM", None),
    ],
)
def test_names_resolve(name, region):
    assert regions.resolve(name, US) == region


def test_the_nearest_part_wins_and_a_whole_is_never_taken_for_a_part():
    assert regions.resolve("us-west-1", ["CISO", "CAISO_NORTH"]) == "CAISO_NORTH"
    assert regions.resolve("CISO", ["CAISO_NORTH"]) is None
    assert regions.resolve("US-NW-PGE", ["CAISO_PGE"]) is None


def test_an_unknown_name_is_answered_with_the_nearest():
    assert regions.not_among("CASIO", US).endswith("The nearest names are: CISO.")
    assert regions.not_among("caiso", ["CAISO_PGE", "CAISO_SCE", "DE"]).endswith(": CAISO_PGE, CAISO_SCE.")
    assert regions.not_among("qqq", ["DE", "FR"]) == "no region 'qqq'. It has: DE, FR."


def test_providers_get_their_own_names():
    assert [*map(regions.electricity_maps_zone, ["caiso", "us-east-1", "de"])] == [
        "US-CAL-CISO",
        "US-MIDA-PJM",
        "DE",
    ]
    assert [*map(regions.watttime_region, ["us-west-1", "BPAT", "pjm_dc"])] == [
        "CAISO_NORTH",
        "BPA",
        "PJM_DC",
    ]
