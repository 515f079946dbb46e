"""Defines a topic, subscription or snapshot as the sandbox holds it."""

import base64
import functools
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from provisioner.sandbox.server.directory import project_of
from provisioner.sandbox.server.protos import Message, pb
from provisioner.sandbox.server.store import Json, Table
from pubsub_policies import filters

DELETED_TOPIC = "_deleted-topic_"


@dataclass
class StoredResource:
    settings: Message
    # Names are used again after a deletion. These numbers, and message ids, never are.
    uid: int
    topic_uid: int = 0
    # This is the first message id that it may keep for replay.
    keeps_from: int = 0
    used: float = 0
    seek: Json | None = None
    created: float = 0

    @property
    def name(self) -> str:
        return str(self.settings.name)

    @property
    def project(self) -> str:
        return project_of(self.name)


def table_of(db: sqlite3.Connection, kind: str) -> Table[StoredResource]:
    def load(body: Json) -> StoredResource:
        settings = getattr(pb, kind).FromString(base64.b64decode(body["settings"]))
        return StoredResource(**body | {"settings": settings})

    def dump(resource: StoredResource) -> Json:
        settings = base64.b64encode(resource.settings.SerializeToString()).decode()
        return vars(resource) | {"settings": settings}

    return Table(db, kind, load, dump)


@functools.cache
def matcher(text: str) -> Callable[[Mapping[str, str]], bool]:
    return filters.parse(text)
