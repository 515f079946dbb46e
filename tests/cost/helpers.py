from decimal import Decimal

from provisioner.cost.forecast import Forecast
from provisioner.cost.model import KafkaTerms, Stream
from provisioner.cost.prices import load_prices
from provisioner.cost.streams import override

PRICES = load_prices()
MONTH = 730 * 3600


def stream(rate, size=256, **fields):
    return override(Stream(), changes_per_second=Decimal(rate), change_bytes=Decimal(size), **fields)


def forecast(*streams, **terms):
    return Forecast(streams, PRICES, KafkaTerms(**terms))


def option(result, name):
    return next(each for each in result.options if each.name == name)


def line(priced, start):
    (found,) = (each for each in priced.lines if each.name.startswith(start))
    return found


def tib(bytes_per_second):
    return bytes_per_second * MONTH / 2**40
