"""Rates and peaks from readings, and URLs that are refused before any connection."""

import pytest
from click.testing import CliRunner

from provisioner.cli.measure import measure
from provisioner.errors import BadInput
from provisioner.source.workload.database import connect
from provisioner.source.workload.model import Counts, Name, Reading
from provisioner.source.workload.window import CountingWindow, interval_for

pytestmark = pytest.mark.fast

A, B = Name("s", "a"), Name("s", "b")


def window_of(*readings):
    """Each reading is a time, and then the counter of A and of B. None is a table that is not listed."""
    first, *rest = (
        Reading(at, "epoch", {name: (name, Counts(n)) for name, n in zip((A, B), counts, strict=True) if n is not None})
        for at, *counts in readings
    )
    window = CountingWindow(first, 60, lambda _: True)
    for reading in rest:
        window.add(reading)
    return window


def test_the_streams_peak_is_not_the_sum_of_its_tables_peaks():
    window = window_of((0, 500, 0), (60, 1100, 60), (120, 1160, 360))
    assert (window.rate(A), window.rate(B)) == (5.5, 3)
    assert (window.tallies[A].peak, window.tallies[B].peak) == (10, 5)
    assert window.busiest == {A: 10, B: 1}


def test_a_last_short_interval_counts_in_the_rate_and_makes_no_peak():
    window = window_of((0, 0, 0), (60, 60, 0), (61, 122, 0))
    assert (window.rate(A), window.tallies[A].peak) == (2, 1)


@pytest.mark.parametrize("after_reset", [0, None])
def test_a_reset_counter_loses_that_interval_for_that_table_only(after_reset):
    window = window_of((0, 100, 0), (60, after_reset, 60), (120, 120, 120))
    assert (window.rate(A), window.rate(B)) == (2, 1)
    assert window_of((0, 100, 0), (60, after_reset, 60)).rate(A) is None


@pytest.mark.parametrize(("seconds", "interval"), [(1, 1), (25, 12.5), (300, 30), (86_400, 60)])
def test_intervals_divide_the_window(seconds, interval):
    assert interval_for(seconds) == interval


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("oracle://u:hunter2@127.0.0.1:9/d", "must start postgresql://"),
        ("host=127.0.0.1 password=hunter2", "must start postgresql://"),
        ("postgresql://u:x@hunter2@127.0.0.1:9/d", "write @ as %40"),
        ("postgresql://u:hunter2/x@127.0.0.1:9/d", "/ as %2F"),
        ("mysql://u:hunter2#x@127.0.0.1:9/d", "# as %23"),
        ("postgresql://u:%hunter2@127.0.0.1:9/d", "as %25"),
        ("postgresql://u:hunter2@127.0.0.1:9/d?colour=1", "cannot read the URL"),
        ("postgresql://127.0.0.1:hunter2/d", "port"),
        ("mysql://127.0.0.1:hunter2/d", "port"),
        ("mysql://u@127.0.0.1:9/d?password=hunter2", "takes only the options"),
        ("mysql://u:hunter2@127.0.0.1:9/d?ssl-mode=verify_ca", "ssl-ca=FILE"),
    ],
)
def test_a_faulty_url_is_refused_without_showing_its_password(url, message):
    with pytest.raises(BadInput, match=message) as refusal:
        connect(url).__enter__()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "no/such/t.csv"], "there is no folder no/such"),
        (["--over", "0s"], "1s to 31d"),
        (["--connector", "wirekite", "--events", "flat"], "only one format"),
    ],
)
def test_faulty_options_are_refused_before_the_window(options, message):
    ran = CliRunner().invoke(measure, ["postgresql://127.0.0.1:9/d", "--over", "1d", "--out", "t.csv", *options])
    assert message in str(ran.exception)
