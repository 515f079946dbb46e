"""Serves schemas and their revisions, which are stored oldest first."""

import functools
import os
from collections.abc import Sequence

from google.protobuf import json_format
from google.protobuf.empty_pb2 import Empty

from provisioner.formats import schemas as formats
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.protos import Message, copy_of, pb
from provisioner.sandbox.server.routes import rpc
from provisioner.sandbox.server.status import ApiError, error_info, invalid, not_found
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.services import common

_SCHEMA = "{name=projects/*/schemas/*}"
_DELETED = "_deleted-schema_"
_KINDS = {"AVRO": "avro", "PROTOCOL_BUFFER": "protobuf"}
_ENCODINGS = {1: "JSON", 2: "BINARY"}
_BASIC_VIEW, _FULL_VIEW = 1, 2
_MOST_REVISIONS = 20


@rpc("SchemaService", "POST", "{parent=projects/*}/schemas", body="schema")
def create_schema(call: Call, request: Message) -> Message:
    name = f"{call.resource}/schemas/{request.schema_id}"
    common.check_new(call, call.cloud.schemas, "schemas", name)
    return _commit(call, name, [], _given(request.schema))


@rpc("SchemaService", "GET", _SCHEMA)
def get_schema(call: Call, request: Message) -> Message:
    _, revisions, revision_id = _lookup(call, "get")
    revision = _revision(revisions, revision_id or revisions[-1]["revisionId"])
    return _shown(revision, request.view != _BASIC_VIEW)


@rpc("SchemaService", "GET", "{parent=projects/*}/schemas")
def list_schemas(call: Call, request: Message) -> Message:
    found = call.cloud.schemas.under(common.project_prefix(call, "schemas"))
    shown = [_shown(revisions[-1], request.view == _FULL_VIEW) for revisions in found]
    return common.listed(call, request, pb.ListSchemasResponse(), "schemas", shown)


@rpc("SchemaService", "GET", f"{_SCHEMA}:listRevisions")
def list_schema_revisions(call: Call, request: Message) -> Message:
    _, revisions, _ = _lookup(call, "listRevisions")
    shown = [_shown(revision, request.view == _FULL_VIEW) for revision in reversed(revisions)]
    return common.listed(call, request, pb.ListSchemaRevisionsResponse(), "schemas", shown)


@rpc("SchemaService", "POST", f"{_SCHEMA}:commit")
def commit_schema(call: Call, request: Message) -> Message:
    name, revisions, _ = _lookup(call, "commit")
    return _commit(call, name, revisions, _given(request.schema))


@rpc("SchemaService", "POST", f"{_SCHEMA}:rollback")
def rollback_schema(call: Call, request: Message) -> Message:
    name, revisions, _ = _lookup(call, "rollback")
    return _commit(call, name, revisions, _revision(revisions, request.revision_id))


@rpc("SchemaService", "DELETE", f"{_SCHEMA}:deleteRevision")
def delete_schema_revision(call: Call, request: Message) -> Message:
    name, revisions, revision_id = _lookup(call, "delete")
    doomed = _revision(revisions, revision_id)
    if len(revisions) == 1:
        raise ApiError("FAILED_PRECONDITION", "The only revision of a schema cannot be deleted.")
    revisions.remove(doomed)
    call.cloud.schemas[name] = revisions
    return _shown(revisions[-1])


@rpc("SchemaService", "DELETE", _SCHEMA)
def delete_schema(call: Call, request: Message) -> Message:
    common.lookup(call, call.cloud.schemas, "schemas.delete")
    del call.cloud.schemas[call.resource]
    call.cloud.access.forget(call.resource)
    for topic in list(call.broker.topics.values()):
        if topic.settings.schema_settings.schema != call.resource:
            continue
        topic.settings = copy_of(topic.settings)
        topic.settings.schema_settings.schema = _DELETED
        call.broker.topics[topic.name] = topic
    return Empty()


@rpc("SchemaService", "POST", "{parent=projects/*}/schemas:validate")
def validate_schema(call: Call, request: Message) -> Message:
    call.require("pubsub.schemas.validate")
    _given(request.schema)
    return pb.ValidateSchemaResponse()


@rpc("SchemaService", "POST", "{parent=projects/*}/schemas:validateMessage")
def validate_message(call: Call, request: Message) -> Message:
    call.require("pubsub.schemas.validate")
    if request.name:
        revisions = common.lookup(call, call.cloud.schemas, "schemas.validate", request.name)[-1:]
    else:
        revisions = [_given(request.schema)]
    _fitting(revisions, request.message, _encoding(request))
    return pb.ValidateMessageResponse()


def check_settings(call: Call, settings: Message) -> None:
    """Check a topic's schema settings."""
    _encoding(settings)
    if not _allowed(common.lookup(call, call.cloud.schemas, "schemas.attach", settings.schema), settings):
        raise invalid("The first revision of the schema is later than the last.")


def admit(call: Call, settings: Message, messages: Sequence[Message]) -> None:
    """Refuse all the messages unless each fits a revision, and note on each which one it fits."""
    if settings.schema == _DELETED:
        raise ApiError("FAILED_PRECONDITION", "The topic's schema has been deleted.")
    revisions, encoding = _allowed(call.cloud.schemas[settings.schema], settings), _encoding(settings)
    for message in messages:
        message.attributes.update(
            googclient_schemaname=settings.schema,
            googclient_schemaencoding=encoding,
            googclient_schemarevisionid=_fitting(revisions, message.data, encoding)["revisionId"],
        )


def _lookup(call: Call, verb: str) -> tuple[str, list[Json], str]:
    name, _, revision_id = call.resource.partition("@")
    return name, common.lookup(call, call.cloud.schemas, f"schemas.{verb}", name), revision_id


def _revision(revisions: list[Json], revision_id: str) -> Json:
    for revision in revisions:
        if revision["revisionId"] == revision_id:
            return revision
    raise not_found(f"{revisions[0]['name']}@{revision_id}")


def _allowed(revisions: list[Json], settings: Message) -> list[Json]:
    first = _revision(revisions, settings.first_revision_id or revisions[0]["revisionId"])
    last = _revision(revisions, settings.last_revision_id or revisions[-1]["revisionId"])
    return revisions[revisions.index(first) : revisions.index(last) + 1]


def _given(schema: Message) -> Json:
    given = {"type": None, "definition": ""} | json_format.MessageToDict(schema)
    if given["type"] not in _KINDS:
        raise invalid("The schema's type must be AVRO or PROTOCOL_BUFFER.")
    common.check_range("definition_size", len(schema.definition.encode()), 1, 300_000)
    try:
        _validator(given["type"], given["definition"])
    except ValueError as error:
        raise invalid(f"Invalid schema definition: {error}") from error
    return given


def _commit(call: Call, name: str, revisions: list[Json], given: Json) -> Message:
    if revisions and given["type"] != revisions[0]["type"]:
        raise invalid("A revision cannot change the type of its schema.")
    if len(revisions) >= _MOST_REVISIONS:
        raise ApiError("FAILED_PRECONDITION", f"A schema can have {_MOST_REVISIONS} revisions. Delete one first.")
    if revisions:
        _check_compatible(revisions[-1], given)
    schema = _shown(given | {"name": name, "revisionId": os.urandom(4).hex()})
    schema.revision_create_time.FromMilliseconds(int(call.now * 1000))
    call.cloud.schemas[name] = [*revisions, json_format.MessageToDict(schema)]
    return schema


def _check_compatible(latest: Json, given: Json) -> None:
    try:
        formats.check_revision(_KINDS[given["type"]], latest["definition"], given["definition"])
    except ValueError as error:
        raise ApiError(
            "FAILED_PRECONDITION",
            f'Compatibility checking failed to commit a schema revision for (schema="{latest["name"]}"). '
            f'(reason="Revision is incompatible with previous revision: {latest["revisionId"]}. {error}").',
        ) from error


def _shown(revision: Json, full: bool = True) -> Message:
    schema = json_format.ParseDict(revision, pb.Schema())
    if not full:
        schema.ClearField("definition")
    return schema


def _encoding(holder: Message) -> str:
    if holder.encoding not in _ENCODINGS:
        raise invalid("The encoding must be JSON or BINARY.")
    return _ENCODINGS[holder.encoding]


def _fitting(revisions: list[Json], data: bytes, encoding: str) -> Json:
    problem = ""
    for revision in reversed(revisions):
        try:
            _validator(revision["type"], revision["definition"])(data, encoding.lower())
        except ValueError as error:
            problem = problem or str(error)[:500]
        else:
            return revision
    reason = f"INVALID_{encoding}_PROTO_MESSAGE"
    if revisions[0]["type"] == "AVRO":
        reason = f"INVALID_{encoding}_AVRO_MESSAGE"
    detail = error_info(reason, "pubsub.googleapis.com", {"message": problem})
    raise ApiError("INVALID_ARGUMENT", "Invalid data in message: Message failed schema validation.", detail)


@functools.lru_cache(maxsize=256)
def _validator(kind: str, definition: str) -> formats.Validator:
    return formats.compile_schema(_KINDS[kind], definition)
