from decimal import Decimal

from provisioner.cost.fit import check_fit
from provisioner.cost.forecast import Forecast
from provisioner.cost.model import PricedStream, Terms
from provisioner.cost.prices import load_prices
from provisioner.cost.pricing import Pricing
from provisioner.cost.streams import override
from provisioner.spec import load

PRICES = load_prices()
MONTH = 730 * 3600
BARE = "project: acme-prod\nregion: us-central1\n"


def stream(rate, size=256, **fields):
    return override(PricedStream(), changes_per_second=Decimal(rate), change_bytes=Decimal(size), **fields)


def forecast(*streams, **terms):
    """As if they fit."""
    return Forecast(Pricing(streams, PRICES, Terms(**terms)), [])


def fit(*streams):
    return [finding for own in check_fit(streams) for finding in own]


def judged(*streams, **terms):
    return Forecast(Pricing(streams, PRICES, Terms(**terms)), fit(*streams))


def option(result, name):
    return next(each for each in result.options if each.name == name)


def line(priced, start):
    (found,) = (each for each in priced.lines if each.label.startswith(start))
    return found


def tib(bytes_per_second):
    return bytes_per_second * MONTH / 2**40


def migration(cli, text, name="orders"):
    return load(str(cli.spec(name, BARE + text)))
