"""Knows where each region is, and its default Pub/Sub quotas (docs.cloud.google.com/pubsub/quotas, October 2026)."""

import re
from decimal import Decimal

from provisioner.formats.quantities import MB

INTERNET = "internet"

_CONTINENTS = {
    "us": "north_america",
    "northamerica": "north_america",
    "southamerica": "south_america",
    "europe": "europe",
    "asia": "asia",
    "australia": "oceania",
    "me": "middle_east",
    "africa": "africa",
}
# A region is known by its name's form, so that one which opens tomorrow is accepted too.
REGION = re.compile(rf"({'|'.join(_CONTINENTS)})-(central|(north|south)(east|west)?|east|west)[1-9][0-9]?")
# Transfer to and from Indonesia is priced with Oceania's.
_JAKARTA = "asia-southeast2"

_LARGE = {"europe-west1", "europe-west4", "us-central1", "us-east1", "us-east4", "us-west1", "us-west2"}
_MEDIUM = {"asia-east1", "asia-northeast1", "asia-southeast1", "europe-west2", "europe-west3"}
# The three figures are for a large, a medium and a small region.
_MB_PER_SECOND = {
    "publish": (4000, 800, 200),
    "pull": (4000, 800, 400),
    "push": (440, 140, 40),
    "bigquery": (4000, 800, 200),
    "cloud_storage": (4000, 800, 200),
}
_EXACTLY_ONCE_PER_MINUTE = {"us-central1": 1_000_000, "us-east1": 700_000, "us-west1": 300_000}
_EXACTLY_ONCE_ELSEWHERE = 180_000


def continent(region: str) -> str:
    if region == _JAKARTA:
        return "oceania"
    return _CONTINENTS.get(region.partition("-")[0], region)


def default_quota(kind: str, region: str) -> Decimal:
    """Return messages a second for `exactly_once`, and otherwise bytes a second."""
    if kind == "exactly_once":
        return Decimal(_EXACTLY_ONCE_PER_MINUTE.get(region, _EXACTLY_ONCE_ELSEWHERE)) / 60
    large, medium, small = _MB_PER_SECOND[kind]
    if region in _LARGE:
        return Decimal(large * MB)
    if region in _MEDIUM:
        return Decimal(medium * MB)
    return Decimal(small * MB)
