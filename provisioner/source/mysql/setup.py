"""The SQL that prepares MySQL for Debezium, and the SQL that undoes it. It is written without a connection."""

import hashlib
import secrets
import string

from provisioner.connectors.debezium.capture import OWN_SCHEMA, Capture
from provisioner.source.mysql import sql

_CRYPT_ALPHABET = "./" + string.digits + string.ascii_uppercase + string.ascii_lowercase
_CRYPT_ROUNDS = 5000
_SALT_LENGTH = 20


def script(capture: Capture, password: str | None) -> str:
    account = f"{sql.literal(capture.url.user)}@'%'"
    if password:
        reason = "A new user gets the password from DB_PASSWORD, as a hash. An existing user keeps its own."
        identified = f"WITH caching_sha2_password AS '{_password_hash(password)}'"
    else:
        reason = "DB_PASSWORD was not set, so MySQL chooses a new user's password and shows it once."
        identified = "BY RANDOM PASSWORD"

    steps = [
        (
            f"Debezium logs in as this user.\n-- {reason}",
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED {identified};",
        ),
        (
            "It reads the binlog, and locks the tables for a moment when a snapshot starts.",
            f"GRANT {', '.join(sql.SERVER_PRIVILEGES)} ON *.* TO {account};",
        ),
    ]
    for database in sql.databases(capture):
        reason = "It reads the rows that exist already. Managed servers allow no global lock, so it may lock tables."
        steps.append((reason, grant_reading(database, account)))
    steps += signal_statements(capture, account)
    if capture.is_flat:
        steps += storage_statements(capture, account)
        reason = "A flat message cannot carry an UPDATE to a table with no key, so `provisioner verify` looks for one."
        steps.append((reason, f"GRANT SELECT ON {sql.UPDATE_COUNTS} TO {account};"))

    head = (
        f"-- Prepares the database {capture.url.database} for Debezium. Run it as an administrator.\n"
        "-- It is safe to run again, and changes none of the application's tables.\n"
        "-- `provisioner verify` checks the binlog's settings, whose defaults are right.\n"
    )
    return head + "".join(f"\n-- {reason}\n{statement}\n" for reason, statement in dict.fromkeys(steps))


def grant_reading(database: str, account: str) -> str:
    return f"GRANT SELECT, LOCK TABLES ON {sql.quoted(database)}.* TO {account};"


def _create_database() -> tuple[str, str]:
    reason = "This database keeps Debezium's tables apart from the application's."
    return reason, f"CREATE DATABASE IF NOT EXISTS {OWN_SCHEMA} CHARACTER SET utf8mb4;"


def signal_statements(capture: Capture, account: str) -> list[tuple[str, str]]:
    """Return each statement that makes the signal table, after its reason."""
    table = sql.own(capture, "signal")
    return [
        _create_database(),
        (
            "A row in this table asks Debezium for a backfill.",
            f"CREATE TABLE IF NOT EXISTS {table} (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data text);",
        ),
        (
            "During a backfill, Debezium writes a row before and after each batch.",
            f"GRANT SELECT, INSERT ON {table} TO {account};",
        ),
        ("A snapshot on a managed server locks that table too.", f"GRANT LOCK TABLES ON {OWN_SCHEMA}.* TO {account};"),
    ]


def storage_statements(capture: Capture, account: str) -> list[tuple[str, str]]:
    table = sql.own(capture, "storage")
    columns = "full_name varchar(130) COLLATE utf8mb4_bin PRIMARY KEY, file_id bigint, defined bigint"
    return [
        _create_database(),
        (
            "A flat message cannot carry a TRUNCATE. One gives a table a new file, so today's files are noted here.",
            f"CREATE TABLE IF NOT EXISTS {table} ({columns});",
        ),
        (
            "Tables that are noted already stay as they are, so that running this again hides no TRUNCATE.",
            f"INSERT IGNORE INTO {table}\n{sql.storage_query(capture)};",
        ),
        ("`provisioner verify` reads the notes.", f"GRANT SELECT ON {table} TO {account};"),
    ]


def cleanup(capture: Capture) -> list[str]:
    return [f"DROP TABLE IF EXISTS {sql.own(capture, 'signal')}, {sql.own(capture, 'storage')};"]


def _password_hash(password: str) -> str:
    """Hash a password as caching_sha2_password stores it, so that it enters neither our output nor a server's log."""
    salt = "".join(secrets.choice(_CRYPT_ALPHABET) for _ in range(_SALT_LENGTH))
    digest = _sha256_crypt(password.encode(errors="surrogateescape"), salt.encode())
    return f"$A${_CRYPT_ROUNDS // 1000:03X}${salt}{_crypt_base64(digest)}"


def _sha256_crypt(password: bytes, salt: bytes) -> bytes:
    """This is the SHA-crypt algorithm. Libraries have it only for salts of up to 16 bytes, and MySQL's has 20."""

    def sha256(data: bytes) -> bytes:
        return hashlib.sha256(data).digest()

    def repeated(block: bytes, length: int) -> bytes:
        return (block * (length // len(block) + 1))[:length]

    alternate = sha256(password + salt + password)
    start = password + salt + repeated(alternate, len(password))
    for bit in reversed(f"{len(password):b}"):
        start += alternate if bit == "1" else password
    digest = sha256(start)

    password_block = repeated(sha256(password * len(password)), len(password))
    salt_block = repeated(sha256(salt * (16 + digest[0])), len(salt))
    for number in range(_CRYPT_ROUNDS):
        middle = b""
        if number % 3:
            middle += salt_block
        if number % 7:
            middle += password_block
        if number % 2:
            digest = sha256(password_block + middle + digest)
        else:
            digest = sha256(digest + middle + password_block)
    return digest


def _crypt_base64(digest: bytes) -> str:
    """SHA-crypt shuffles the digest's bytes into threes, and writes each three with its lowest six bits first."""
    groups = []
    for index in range(10):
        first = index * 21 % 30
        groups.append(bytes(digest[(first + offset) % 30] for offset in (0, 10, 20)))
    groups.append(bytes([digest[31], digest[30]]))

    text = ""
    for group in groups:
        number = int.from_bytes(group)
        for _ in range(len(group) + 1):
            text += _CRYPT_ALPHABET[number & 0x3F]
            number >>= 6
    return text
