"""A read-only connection to PostgreSQL."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from provisioner.errors import BadInput
from provisioner.source.connection import CATALOGUE_SECONDS, CONNECT_SECONDS, Disconnected, QueryFailed

# Keepalives notice a dead network within minutes, where the system's default takes hours.
_DEFAULTS = {
    "application_name": "provisioner",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 30,
    "tcp_user_timeout": 120_000,
}
# These settings last for one transaction, so a connection pool never passes them on to its other clients.
_GUARDS = (
    "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '{seconds}s'; SET LOCAL lock_timeout = '1s'; "
    "SET LOCAL search_path = pg_catalog; SET LOCAL row_security = off; "
    "SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; "
)


class PostgreSQLConnection:
    product = "postgresql"

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            # The driver's own message quotes the URL with its password.
            raise BadInput(
                "PostgreSQL's driver cannot read the URL. Check its ?options, and write any % in the password as %25."
            ) from None
        if not re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            raise BadInput("The URL's port is not a number. Write it like postgresql://USER@HOST:5432/DATABASE.")
        self._options: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        self._link: psycopg.Connection | None = None

    def open(self) -> None:
        self.query("SELECT 1")

    def query(self, statement: str, seconds: int = CATALOGUE_SECONDS) -> list[Any]:
        try:
            if self._link is None:
                self._link = psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
            # Statements that are sent together run as one transaction.
            transaction = _GUARDS.format(seconds=seconds) + statement
            cursor = self._link.execute(transaction.encode())
            while cursor.nextset():
                pass
            return cursor.fetchall()
        except psycopg.DataError as error:
            # The server's own message may quote the value.
            raise QueryFailed(f"the server could not convert one of its values (SQLSTATE {error.sqlstate})") from None
        except psycopg.Error as error:
            first_line = str(error).partition("\n")[0]
            cause = first_line.removeprefix("connection failed: ")
            if self._link is None or self._link.closed:
                self.close()
                raise Disconnected(cause) from None
            raise QueryFailed(cause) from None

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._link = None
