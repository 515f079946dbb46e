"""The CDC connectors. Each has one file, which holds its settings, its conflicts and what it means for cost."""

from provisioner.connectors import blunox, debezium, wirekite
from provisioner.connectors.connector import Connector

__all__ = ["BY_OUTPUT", "NAMES", "Connector", "get"]

_ALL = {connector.name: connector for connector in (wirekite.CONNECTOR, blunox.CONNECTOR, debezium.CONNECTOR)}

NAMES = tuple(_ALL)
# This maps each value of `config --for` to the connector whose settings it prints.
BY_OUTPUT = {output: connector for connector in _ALL.values() for output in connector.settings}


def get(name: str) -> Connector:
    return _ALL[name]
