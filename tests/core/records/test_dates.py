import pytest

from core.records.dates import iso_clock, iso_date, needs_order, orders_shown, zone_offsets


@pytest.mark.parametrize(
    ("written", "order", "iso"),
    [
        ("3/1/2023", "month-first", "2023-03-01"),
        ("3/1/2023", "day-first", "2023-01-03"),
        ("2023/03/01", "day-first", "2023-03-01"),
        ("01MAR2023", None, "2023-03-01"),
        ("20230301", None, "2023-03-01"),
        ("March 2023", None, None),
        ("44986", None, None),
        ("44986.25", None, None),
        ("2023-02-30", None, None),
    ],
)
def test_dates(written, order, iso):
    assert iso_date(written, order) == iso


@pytest.mark.parametrize(
    ("written", "iso"),
    [
        ("12:05 AM", "00:05:00"),
        ("12:05 p.m.", "12:05:00"),
        ("7:00:30,5 PM", "19:00:30.5"),
        ("07:00 -0500", "07:00:00-0500"),
        ("07:00:00 UTC", "07:00:00+00"),
        ("07:00 CST", None),
    ],
)
def test_clocks(written, iso):
    assert iso_clock(written, zone_offsets("UTC")) == iso


def test_the_order_is_proved_or_asked_for():
    assert orders_shown(["1/2/2023", "1/13/2023"]) == {"month-first"}
    assert orders_shown(["01.02.2023"]) == {"day-first"}
    assert orders_shown(["1/2/2023"]) == set()
    assert [needs_order(date) for date in ("1/2/2023", "2/2/2023", "2023-01-02")] == [True, False, False]
