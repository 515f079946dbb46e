"""Reads each input in the same way for a flag, a spec and a tables file. A bad one raises ValueError with the fix."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from provisioner import connectors
from provisioner.cost import regions
from provisioner.cost.model import KAFKAS, LABOUR, PUBSUB, SELF_MANAGED, OwnLine
from provisioner.formats.quantities import GB, MB, format_number, parse_number, parse_rate, parse_size
from pubsub_policies import limits
from pubsub_policies.units import DAY, format_duration, parse_duration

MAX_TABLES = 100_000
SHAPES = list(connectors.get("debezium").shapes)
_OPTIONS = {name: (name,) for name in (PUBSUB, *KAFKAS)} | {"kafka": KAFKAS}


@dataclass(frozen=True)
class InputRange:
    parse: Callable[..., Decimal]
    least: Decimal | int
    most: int
    unit: str = ""

    def read(self, value: object) -> Decimal:
        return self.check(self.parse(value))

    def read_whole(self, value: object) -> int:
        number = self.read(value)
        if number != int(number):
            raise ValueError(f"{number:f} is not a whole number. Round it")
        return int(number)

    def check(self, number: Decimal) -> Decimal:
        if not self.least <= number <= self.most:
            span = f"{format_number(self.least)} to {format_number(self.most)} {self.unit}".strip()
            raise ValueError(f"{number.normalize():,f} is out of range. Give {span}")
        return number


RATE = InputRange(parse_rate, Decimal("1e-9"), 100_000_000, "changes a second")
# This goes far past Pub/Sub's message limit, so that a change too large for it is a finding with a fix.
SIZE = InputRange(parse_size, 1, GB, "bytes")
ATTRIBUTES = InputRange(parse_size, 0, 128_000, "bytes")
BATCH = InputRange(parse_number, 1, MB, "changes to a message")
PER_REQUEST = InputRange(parse_number, 1, 1000, "messages to a request")
TABLE_COUNT = InputRange(parse_number, 1, MAX_TABLES, "tables")
ROWS = InputRange(parse_number, 1, 10**13, "rows")
SUBSCRIPTIONS = InputRange(parse_number, 1, 10_000, "subscriptions")
PEAK = InputRange(parse_number, 1, 1000, "times the average rate")
COMPRESSION = InputRange(parse_number, 1, 100, "(4 means a quarter of the size)")
SHARE = InputRange(parse_number, 0, 1, "(0.25 means a quarter)")
USD = InputRange(lambda value: parse_number(str(value).removeprefix("$")), 0, 10**12, "US dollars")
MESSAGE_QUOTA = InputRange(parse_rate, 1, 10**10, "messages a second")
BYTE_QUOTA = InputRange(parse_size, MB, 10_000 * GB, "bytes a second")


def _duration(value: object, least: int, most: int) -> int:
    seconds = parse_duration(value)
    if not least <= seconds <= most:
        raise ValueError(f"{value} is out of range. Give {format_duration(least)} to {format_duration(most)}")
    return seconds


def retention(value: object) -> int:
    return _duration(value, limits.RETENTION.least, limits.RETENTION.most)


def outage(value: object) -> int:
    """An outage has to fit in the month that is priced."""
    return _duration(value, 1, 30 * DAY)


def sample_time(value: object) -> int:
    return _duration(value, 1, 366 * DAY)


def region(value: object) -> str:
    name = str(value).strip().lower()
    if not regions.REGION.fullmatch(name):
        raise ValueError(f'"{name[:64]}" is not a Google Cloud region. Write it like us-central1 or europe-west4')
    return name


def location(value: object) -> str:
    if str(value).strip().lower() == regions.INTERNET:
        return regions.INTERNET
    try:
        return region(value)
    except ValueError as error:
        raise ValueError(f"{error}, or write {regions.INTERNET}") from None


def labour(value: object) -> OwnLine:
    """Read `OPTION=USD`, or `USD` alone for self-managed Kafka."""
    option, _, amount = str(value).rpartition("=")
    return _own_line(option or SELF_MANAGED, LABOUR, amount)


def own_line(value: object) -> OwnLine:
    """Read `OPTION:NAME=USD`."""
    label, _, amount = str(value).rpartition("=")
    option, _, name = label.partition(":")
    if not 0 < len(name.strip()) <= 60 or not name.isprintable():
        raise ValueError("write it like confluent-cloud:Support=500, with a name of up to 60 characters")
    return _own_line(option, name.strip(), amount)


def _own_line(option: str, name: str, amount: str) -> OwnLine:
    option = option.strip().lower()
    if option not in _OPTIONS:
        raise ValueError(f'"{option[:64]}" is not an option. Use one of: {", ".join(_OPTIONS)}')
    ends = sorted(USD.read(end.strip()) for end in amount.split("..", 1))
    if name.lower() in ("labour", "labor"):
        name = LABOUR
    return OwnLine(_OPTIONS[option], name, ends[0], ends[-1])
