"""Throw-away PostgreSQL, MySQL and MariaDB servers on loopback, set up for change data capture."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import psycopg
import pymysql

from tests import packages

POSTGRESQL, MYSQL = "18.6", "9.6.0"
PASSWORD = "only-for-tests"
_START_SECONDS = 120


@dataclass(frozen=True)
class Database:
    """One database on a running server, and who connects to it."""

    scheme: str
    port: int
    name: str
    user: str
    programs: Path
    password: str = PASSWORD
    host: str = "127.0.0.1"
    # Calling this stops the server and starts it again.
    restart: object = None

    @property
    def url(self):
        return f"{self.scheme}://{self.user}:{quote(self.password, safe='')}@{self.host}:{self.port}/{self.name}"

    def connect(self):
        """A connection in autocommit, which takes several statements at once."""
        if self.scheme == "postgresql":
            return psycopg.connect(self.url, autocommit=True)
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.name,
            autocommit=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )

    def run(self, statements):
        """The rows of the last statement."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statements)
            while True:
                rows = list(cursor.fetchall()) if cursor.description else []
                if not cursor.nextset():
                    return rows

    def create(self, name):
        """A new, empty database on the same server."""
        self.run(f"CREATE DATABASE {name}")
        return replace(self, name=name)


@contextmanager
def postgresql(standby=False, version=POSTGRESQL, **settings):
    """Yields the database `shop` as its superuser; a standby has only `postgres`. Keywords are server settings."""
    programs = packages.conda("postgresql", version) / "bin"
    with _home() as home:
        (home / "password").write_text(PASSWORD)
        options = ["-U", "postgres", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        _prepare([programs / "initdb", "-D", "data", *options], home)
        if standby:
            (home / "data" / "standby.signal").touch(0o644)
        server = Database("postgresql", _free_port(), "postgres", "postgres", programs)
        settings = {
            "port": server.port,
            "listen_addresses": server.host,
            "unix_socket_directories": "",
            "wal_level": "logical",
            "fsync": "off",
            "timezone": "UTC",
        } | settings
        # Settings on the command line would override ALTER SYSTEM.
        with (home / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        with _serving([programs / "postgres", "-D", "data"], home, server, signal.SIGQUIT) as server:
            yield server if standby else server.create("shop")


@contextmanager
def mysql(version=MYSQL, **settings):
    """Yields the database `shop` as the user `admin`, who may do anything. Keywords are server settings."""
    programs = packages.conda("mysql-server", version) / "bin"
    with _home() as home:
        program = [programs / "mysqld", "--no-defaults", f"--datadir={home / 'data'}"]
        _prepare([*program, "--initialize-insecure"], home)
        with _mysql_serving([*program, "--mysqlx=OFF"], home, settings) as database:
            yield database


@contextmanager
def mariadb(**settings):
    """As `mysql`. conda-forge has no MariaDB server, so this needs Debian's or Ubuntu's `apt-get`."""
    root = packages.debian("mariadb-server-core", "libaio1", "libnuma1", "liburing2")
    (libraries,) = (root / "usr" / "lib").glob("*-linux-gnu")
    with _home() as home:
        (home / "data").mkdir()
        (home / "data").chmod(0o777)
        program = [
            *(shutil.which("env"), f"LD_LIBRARY_PATH={libraries}", root / "usr" / "sbin" / "mariadbd"),
            *("--no-defaults", f"--basedir={root / 'usr'}", f"--datadir={home / 'data'}"),
            "--character-set-server=utf8mb4",
        ]
        scripts = ("system_tables", "performance_tables", "system_tables_data")
        tables = "".join(next(root.glob(f"usr/share/*/m*_{script}.sql")).read_text() for script in scripts)
        _prepare([*program, "--bootstrap"], home, f"CREATE DATABASE mysql;\nUSE mysql;\n{tables}")
        with _mysql_serving(program, home, settings) as database:
            yield database


@contextmanager
def _mysql_serving(program, home, settings):
    server = Database("mysql", _free_port(), "shop", "admin", Path(program[0]).parent)
    (home / "init.sql").write_text(
        f"CREATE USER admin@'%' IDENTIFIED BY '{PASSWORD}';\n"
        "GRANT ALL ON *.* TO admin@'%' WITH GRANT OPTION;\n"
        "CREATE DATABASE shop;\n"
    )
    settings = {
        "port": server.port,
        "bind_address": server.host,
        "socket": home / "socket",
        "init_file": home / "init.sql",
        "skip_name_resolve": "ON",
        "server_id": 1,
        "log_bin": "binlog",
        "binlog_format": "ROW",
        "sync_binlog": 0,
        "innodb_flush_log_at_trx_commit": 0,
        "default_time_zone": "+00:00",
    } | settings
    command = [*program, *(f"--{name}={value}" for name, value in settings.items())]
    if not settings["log_bin"]:
        command.append("--skip-log-bin")
    with _serving(command, home, server, signal.SIGKILL) as server:
        yield server


def _account():
    """The servers refuse to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def _home():
    # Not pytest's tmp_path, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="database-") as home:
        if account := _account():
            os.chown(home, account["user"], account["group"])
        yield Path(home)


def _prepare(command, home, script=""):
    done = subprocess.run(command, cwd=home, input=script, capture_output=True, text=True, **_account())
    assert done.returncode == 0, done.stdout + done.stderr


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _serving(command, home, server, stop):
    log = home / "server.log"
    processes = []

    def start():
        with log.open("ab") as output:
            processes.append(subprocess.Popen(command, cwd=home, stdout=output, stderr=output, **_account()))
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(server):
            assert processes[-1].poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def end():
        processes[-1].send_signal(stop)
        processes[-1].wait()

    def restart():
        end()
        start()

    try:
        start()
        yield replace(server, restart=restart)
    finally:
        end()


def _answers(server):
    try:
        server.connect().close()
    except (psycopg.OperationalError, pymysql.OperationalError):
        return False
    return True
