"""Holds the methods of each API. Importing this package enters them all in the route table."""

from provisioner.sandbox.services import (  # noqa: F401
    accounts,
    control,
    credentials,
    delivery,
    hierarchy,
    logs,
    metrics,
    monitoring,
    policies,
    projects,
    schemas,
    snapshots,
    storage,
    subscriptions,
    tables,
    topics,
)
