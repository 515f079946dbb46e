"""The CDC connectors. Each has a file or folder with its settings, its conflicts and what it means for cost."""

from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.connectors import blunox, debezium, wirekite
from provisioner.connectors.connector import ConfigRequest, Connector

if TYPE_CHECKING:
    from provisioner.spec import Migration

__all__ = ["BY_OUTPUT", "NAMES", "Connector", "get", "printed_settings"]

_ALL = {connector.name: connector for connector in (wirekite.CONNECTOR, blunox.CONNECTOR, debezium.CONNECTOR)}

NAMES = tuple(_ALL)
# This maps each value of `config --for` to the connector whose settings it prints.
BY_OUTPUT = {output: connector for connector in _ALL.values() for output in connector.settings}


def get(name: str) -> Connector:
    return _ALL[name]


def printed_settings(migration: "Migration") -> list[str]:
    """Return the lines that `config` prints for the spec's connector. They hold no secret."""
    if not migration.spec.connector:
        return []
    connector = get(migration.spec.connector)
    # The key's default path depends on the working folder, which is no part of the spec.
    key_file = Path("/KEY")
    pulled = [subscription.key for subscription in migration.subscriptions if subscription.delivery == "pull"]
    lines = []
    for render in connector.settings.values():
        lines += render(ConfigRequest(migration, key_file, next(iter(pulled), None))).text.splitlines()
    return lines
