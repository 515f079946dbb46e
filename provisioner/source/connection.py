"""Opens a read-only connection to a database from its URL. No message quotes the URL, since it may hold a password."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from provisioner.errors import BadInput, CannotFinish
from provisioner.report.common import printable

CONNECT_SECONDS = 10
# This is long enough to list thousands of tables on a busy server.
CATALOGUE_SECONDS = 60


class QueryFailed(CannotFinish):
    """The server refused a statement, or the statement ran out of time."""


class Denied(QueryFailed):
    """The user lacks a grant that the statement needs."""


class Disconnected(QueryFailed):
    """The server cannot be reached. The next statement tries to connect again."""


class Connection(Protocol):
    """A connection that cannot write. It connects again if it was lost."""

    # This is `postgresql`, `mysql` or `mariadb`.
    product: str

    def open(self) -> None: ...

    def query(self, statement: str, seconds: int = CATALOGUE_SECONDS) -> list[Any]:
        """Return the rows of a statement, which the server stops after `seconds`."""

    def close(self) -> None: ...


@contextmanager
def connect(url: str, password_places: str | None = None) -> Iterator[Connection]:
    """If the password is refused, the message says to put it in `password_places`, or else where the driver looks."""
    scheme, _, rest = url.strip().removeprefix("jdbc:").partition("://")
    scheme = scheme.lower()
    if scheme not in ("postgresql", "postgres", "mysql", "mariadb"):
        raise BadInput("The URL must start postgresql:// or mysql://, as in postgresql://USER@HOST/DATABASE.")
    login = rest.rpartition("@")[0]
    if any(character in login for character in "@/?#"):
        raise BadInput(
            "The URL is ambiguous. In a user name, password or option, write @ as %40, / as %2F, ? as %3F and # as %23."
        )

    # Each driver is slow to import, so only the one in use is loaded.
    connection: Connection
    if scheme.startswith("postgres"):
        from provisioner.source.postgresql.connection import PostgreSQLConnection

        connection = PostgreSQLConnection(f"{scheme}://{rest}")
        usual_places = "PGPASSWORD or ~/.pgpass"
    else:
        from provisioner.source.mysql.connection import MySQLConnection

        connection = MySQLConnection(f"{scheme}://{rest}")
        usual_places = "MYSQL_PWD or ~/.my.cnf"

    try:
        connection.open()
    except Disconnected as error:
        message = f"Could not connect: {printable(str(error)).rstrip('.')}."
        if "password" in message:
            message += f" Put the password in {password_places or usual_places}."
        raise Disconnected(message) from None
    with closing(connection):
        yield connection
