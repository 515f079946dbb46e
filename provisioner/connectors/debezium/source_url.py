"""Reads a spec's `source`. No message quotes the URL, since someone may have put a password in it."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

Product = Literal["postgresql", "mysql"]

# Debezium, `verify` and the set-up SQL all take the password of the source's user from this variable.
PASSWORD_VARIABLE = "DB_PASSWORD"

_PRODUCTS: dict[str, Product] = {"postgresql": "postgresql", "postgres": "postgresql", "mysql": "mysql"}
_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306}
# These name what an existing Debezium already uses. They are ours, so the database's driver never sees them.
_OWN_OPTIONS = ("slot", "publication")
_OPTIONS = {
    "postgresql": ("sslmode", "sslrootcert", "sslcert", "sslkey", *_OWN_OPTIONS),
    "mysql": ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"),
}
# SQL, format strings or a properties file would each read one of these as more than text.
_SPECIAL = re.compile(r"""["'`\\$%;]""")
_EXAMPLE = "Write it like postgresql://USER@HOST:5432/DATABASE or mysql://USER@HOST:3306/DATABASE"


@dataclass(frozen=True)
class SourceUrl:
    product: Product
    user: str
    host: str
    port: int
    database: str
    options: tuple[tuple[str, str], ...] = ()

    def option(self, name: str) -> str | None:
        return dict(self.options).get(name)

    def __str__(self) -> str:
        return self._text("", self.options)

    def for_driver(self, password: str | None) -> str:
        """Return the URL to connect with. Without a password, the driver looks in its usual places."""
        options = tuple(option for option in self.options if option[0] not in _OWN_OPTIONS)
        if not password:
            return self._text("", options)
        return self._text(":" + quote(password, safe="", errors="surrogateescape"), options)

    @property
    def bracketed_host(self) -> str:
        """An IPv6 address needs brackets wherever a port follows it."""
        if ":" in self.host:
            return f"[{self.host}]"
        return self.host

    def _text(self, password: str, options: tuple[tuple[str, str], ...]) -> str:
        address = self.bracketed_host
        if self.port != _DEFAULT_PORTS[self.product]:
            address += f":{self.port}"
        text = f"{self.product}://{quote(self.user, safe='')}{password}@{address}/{quote(self.database, safe='')}"
        if options:
            text += "?" + urlencode(options, safe="/", quote_via=quote)
        return text


def parse_source(text: str, allow_password: bool = False) -> SourceUrl:
    """Raise ValueError with a clause that says what is wrong. An allowed password is left out of the result."""
    text = text.strip().removeprefix("jdbc:")
    product = _product(text)
    try:
        parts = urlsplit(text)
        port = parts.port or _DEFAULT_PORTS[product]
    except ValueError:
        raise ValueError(f"the URL's host or port cannot be read. {_EXAMPLE}") from None

    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if "password" in options or parts.password is not None:
        if not allow_password:
            raise ValueError(f"the URL must not hold a password. Remove it, and put it in {PASSWORD_VARIABLE}")
        options.pop("password", None)
    _check_options(product, options)

    user = unquote(parts.username or "")
    database = unquote(parts.path.strip("/"))
    host = parts.hostname or ""
    if not user or not database or not re.fullmatch(r"[\w.:-]+", host) or parts.fragment:
        raise ValueError(f"the URL needs a user, one host and a database. {_EXAMPLE}")
    for value in (user, database, *options.values()):
        if _SPECIAL.search(value) or not value.isprintable() or value != value.strip():
            raise ValueError("the URL's user, database and options cannot hold a quote, a backslash, $, % or ;")
    return SourceUrl(product, user, host, port, database, tuple(options.items()))


def _product(text: str) -> Product:
    scheme = re.match(r"([a-z][a-z0-9+]{0,30})://", text, re.IGNORECASE)
    if not scheme:
        raise ValueError(f"this is not a database's URL. {_EXAMPLE}")
    name = scheme[1].lower()
    if name not in _PRODUCTS:
        raise ValueError(f"{name} is not supported as a source. Only postgresql:// and mysql:// are")
    return _PRODUCTS[name]


def _check_options(product: Product, options: dict[str, str]) -> None:
    allowed = _OPTIONS[product]
    if options.keys() - set(allowed):
        raise ValueError(f"the URL takes only these options: {', '.join(allowed)}")
    for name in _OWN_OPTIONS:
        if name in options and not re.fullmatch("[a-z0-9_]{1,63}", options[name]):
            raise ValueError(f"the URL's {name} must be up to 63 of a-z, 0-9 and _")
