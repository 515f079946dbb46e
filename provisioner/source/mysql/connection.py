"""A read-only connection to MySQL or MariaDB, from a URL."""

import configparser
import os
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql
from pymysql.constants import ER

from provisioner.errors import BadInput
from provisioner.source.connection import CATALOGUE_SECONDS, CONNECT_SECONDS, Denied, Disconnected, QueryFailed

_FILES = {"ssl-ca": "ca", "ssl-cert": "cert", "ssl-key": "key"}
# Each mode says whether the server's certificate is checked, and whether the name in it is.
_SSL_MODES = {"REQUIRED": (False, False), "VERIFY_CA": (True, False), "VERIFY_IDENTITY": (True, True)}


class MySQLConnection:
    def __init__(self, url: str) -> None:
        self._options = _options(url)
        self._link: pymysql.Connection[Any] | None = None
        self.product = "mysql"

    def open(self) -> None:
        self.query("SELECT 1")

    def query(self, statement: str, seconds: int = CATALOGUE_SECONDS) -> list[Any]:
        """Return the rows of a statement that starts with SELECT or SHOW."""
        try:
            link = self._link or self._connect()
            with link.cursor() as cursor:
                cursor.execute(self._with_time_limit(statement, seconds))
                return list(cursor.fetchall())
        except pymysql.Error as error:
            cause = str(error.args[-1])
            if error.args[0] in (ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR):
                raise Denied(f"{cause}. `provisioner measure --help` lists the grants.") from None
            if self._link and self._link.open:
                raise QueryFailed(cause) from None
            self.close()
            raise Disconnected(cause) from None
        except KeyboardInterrupt:
            # Half an answer may be waiting on the socket, so the connection cannot be used again.
            self.close()
            raise

    def _with_time_limit(self, statement: str, seconds: int) -> str:
        if self.product == "mariadb":
            return f"SET STATEMENT max_statement_time = {seconds} FOR {statement}"
        return statement.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({seconds * 1000}) */", 1)

    def close(self) -> None:
        if self._link and self._link.open:
            self._link.close()
        self._link = None

    def _connect(self) -> "pymysql.Connection[Any]":
        try:
            link = pymysql.connect(**self._options, defer_connect=True)
        except (configparser.Error, ValueError):
            # The parser's own message quotes the line, which may hold the password.
            raise BadInput("~/.my.cnf cannot be read. Give it a [client] section of name=value lines.") from None
        except OSError as error:
            raise BadInput(f"A TLS certificate or key cannot be read: {error.strerror}.") from None
        link.password = link.password or os.fsencode(os.environ.get("MYSQL_PWD", ""))
        link.connect()
        if "MariaDB" in link.get_server_info():
            self.product = "mariadb"
        with link.cursor() as cursor:
            # Under SERIALIZABLE a read would lock rows.
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")
            cursor.execute("SET SESSION lock_wait_timeout = 1, sql_mode = ''")
        self._link = link
        return link


def _options(url: str) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise BadInput(
            "The URL's host or port cannot be read. Write it like mysql://USER@HOST:3306/DATABASE."
        ) from None
    given = dict(parse_qsl(parts.query))
    mode = given.pop("ssl-mode", "").upper()
    socket = given.pop("socket", None)
    if given.keys() - _FILES.keys() or mode not in ("", "DISABLED", "PREFERRED", *_SSL_MODES):
        raise BadInput(
            f"A MySQL URL takes only the options socket, {', '.join(_FILES)} and ssl-mode, "
            f"which is DISABLED, PREFERRED, {', '.join(_SSL_MODES)}."
        )
    ssl: dict[str, object] = {_FILES[name]: path for name, path in given.items()}
    if mode in _SSL_MODES:
        ssl["verify_mode"], ssl["check_hostname"] = _SSL_MODES[mode]
        if mode != "REQUIRED" and "ca" not in ssl:
            raise BadInput(f"ssl-mode={mode} needs the authority's certificate. Add &ssl-ca=FILE to the URL.")
    return {
        "host": parts.hostname,
        "port": port or 0,
        "unix_socket": socket,
        "user": unquote(parts.username or ""),
        "password": unquote(parts.password or "").encode(),
        "database": unquote(parts.path.strip("/")) or None,
        "ssl": ssl,
        "ssl_disabled": mode == "DISABLED",
        "read_default_file": "~/.my.cnf",
        "charset": "utf8mb4",
        "autocommit": True,
        "connect_timeout": CONNECT_SECONDS,
        "read_timeout": 2 * CATALOGUE_SECONDS,
        "program_name": "provisioner",
    }
