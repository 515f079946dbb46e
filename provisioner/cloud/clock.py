"""Tells the times that decide what a seek acks or what a label records, and prints times."""

import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import requests

from provisioner.cloud import CALL_SECONDS, RETRY, Cloud
from pubsub_policies.units import DAY, HOUR, MINUTE


def exact_now(cloud: Cloud) -> float:
    """Return `cloud.now()`, corrected if this machine's clock is wrong. It costs a call.

    Any HTTP answer, even a 404, is dated to the second. The local clock only chooses within that second.
    """

    def skew() -> float:
        asked = time.monotonic()
        reply = requests.get(f"{cloud.target.rest_url('pubsub')}/", timeout=CALL_SECONDS, allow_redirects=False)
        local = time.time()
        if "Date" not in reply.headers:
            return 0
        earliest = parsedate_to_datetime(reply.headers["Date"]).timestamp()
        latest = earliest + 1 + time.monotonic() - asked
        return min(max(local, earliest), latest) - local

    correction: float = RETRY(skew)()
    return cloud.now() + correction


def format_time(moment: float) -> str:
    """Print a time to the second, as `replay --time` reads it."""
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"


def rounded(seconds: float) -> int:
    """Round a measured time down to a whole number of the unit that suits it."""
    for unit, least in ((DAY, 4 * DAY), (HOUR, 3 * HOUR), (MINUTE, 11 * MINUTE)):
        if seconds >= least:
            return int(seconds // unit * unit)
    return int(max(seconds, 0))
