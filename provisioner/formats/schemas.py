"""Says which Avro and Protocol Buffer definitions, revisions and messages Pub/Sub accepts."""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pubsub_policies.limits import MOST_SCHEMA_BYTES

# A record can hold itself, so the search for a field at fault must end somewhere.
_DEEPEST_NAMED = 5

# A validator takes a message and its encoding, "json" or "binary", and raises ValueError if it does not fit.
Validator = Callable[[bytes, str], None]


@lru_cache(maxsize=64)
def compile_schema(kind: str, definition: str) -> Validator:
    """Return the schema's validator, or raise ValueError if Pub/Sub would refuse the definition."""
    if len(definition.encode()) > MOST_SCHEMA_BYTES:
        raise ValueError(f"it is over Pub/Sub's limit of {MOST_SCHEMA_BYTES:,} bytes")
    if kind == "avro":
        decode = _avro(definition)
    else:
        decode = _protobuf(definition)

    def validate(data: bytes, encoding: str) -> None:
        try:
            decode(data, encoding)
        except Exception as error:  # Decoders raise whatever the bad bytes lead them to.
            raise ValueError(f"the message does not fit the schema: {error}") from error

    return validate


def same_definition(kind: str, first: str, second: str) -> bool:
    """Say whether two definitions differ in layout at most, as when an editor has saved the file again."""
    if first == second:
        return True
    try:
        return _without_layout(kind, first) == _without_layout(kind, second)
    except (ValueError, RecursionError):
        return False


def _without_layout(kind: str, definition: str) -> object:
    if kind == "avro":
        return json.dumps(json.loads(definition), sort_keys=True)
    return _message_class(definition).DESCRIPTOR.file.serialized_pb


def _avro(definition: str) -> Validator:
    import fastavro

    try:
        schema = fastavro.parse_schema(json.loads(definition))
    except Exception as error:  # fastavro reports a malformed schema by many exception types.
        raise ValueError(f"it is not an Avro schema ({type(error).__name__}: {str(error)[:200]})") from error

    def decode(data: bytes, encoding: str) -> None:
        if encoding == "json":
            # fastavro reads a record from each line, and checks the structure but not the values' types.
            (record,) = fastavro.json_reader(io.StringIO(json.dumps(json.loads(data))), schema)
            fastavro.validate(record, schema)
            return
        stream = io.BytesIO(data)
        fastavro.schemaless_reader(stream, schema)
        if stream.read(1):
            raise ValueError("bytes follow the record")

    return decode


@lru_cache(maxsize=64)
def _message_class(definition: str) -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.proto").write_text(definition, encoding="utf-8")
        # protoc writes its errors straight to the process's stderr, so it gets a process of its own.
        protoc = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "-oschema.pb", "schema.proto"]
        done = subprocess.run(protoc, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ValueError(f"it is not a Protocol Buffer schema ({_first_protoc_error(done.stderr)[:200]})")
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "schema.pb").read_bytes()).file
    if file.dependency:
        raise ValueError(f"it imports {file.dependency[0]}, and Pub/Sub allows no imports. Copy the types in")
    if len(file.message_type) != 1:
        raise ValueError(f"it has {len(file.message_type)} top-level messages; Pub/Sub needs one. Nest the others")
    name = ".".join(filter(None, [file.package, file.message_type[0].name]))
    return message_factory.GetMessages([file])[name]


def _first_protoc_error(output: str) -> str:
    for line in output.splitlines():
        if line.startswith("schema.proto:"):
            return "line " + line.removeprefix("schema.proto:")
    return output


def _protobuf(definition: str) -> Validator:
    from google.protobuf import json_format

    message = _message_class(definition)

    def decode(data: bytes, encoding: str) -> None:
        if encoding != "json":
            parsed = message.FromString(data)
        elif data.lstrip().startswith(b"{"):
            parsed = json_format.Parse(data, message())
        else:
            raise ValueError("it is not a JSON object")
        if not parsed.IsInitialized():
            raise ValueError("a required field is missing")
        size = parsed.ByteSize()
        parsed.DiscardUnknownFields()
        if parsed.ByteSize() != size:
            raise ValueError("it has a field that the schema does not define")

    return decode


def check_revision(kind: str, old: str, new: str) -> None:
    """Raise ValueError, naming the field and the way forward, where Pub/Sub would refuse `new` after `old`."""
    compile_schema(kind, new)
    if kind == "avro":
        faults = _avro_faults(old, new)
        allowed = "Keep each field's type, and give a default to each field that is added or removed"
    else:
        faults = _protobuf_faults(_message_class(old).DESCRIPTOR, _message_class(new).DESCRIPTOR, "", set())
        allowed = "Only optional fields can be added or removed, so add one under a new name and number"
    if fault := next(faults, None):
        raise ValueError(
            f"{fault}, which Pub/Sub refuses in a revision. {allowed}. "
            "For any other change, give the schema a new name, which starts a new one"
        )


def _avro_faults(old: str, new: str) -> Iterator[str]:
    """Each revision must be able to read what the other wrote."""
    from avro import errors, schema

    try:
        before, after = schema.parse(old), schema.parse(new)
    except (errors.AvroException, RecursionError) as error:
        raise ValueError(f"it is not an Avro schema ({str(error)[:200]})") from error
    for reader, writer, verb in ((after, before, "added"), (before, after, "removed")):
        if not _reads(reader, writer):
            yield _avro_fault(reader, writer, verb)


def _reads(reader: Any, writer: Any) -> bool:
    from avro import compatibility

    checker = compatibility.ReaderWriterCompatibilityChecker()  # type: ignore[no-untyped-call]
    return checker.get_compatibility(reader, writer).compatibility is compatibility.SchemaCompatibilityType.compatible


def _avro_fault(reader: Any, writer: Any, verb: str, path: str = "") -> str:
    """Name the innermost field that is to blame. The library's own report loses the place inside a union."""
    if reader.type == writer.type == "array":
        return _avro_fault(reader.items, writer.items, verb, path)
    if reader.type == writer.type == "record" and path.count(".") < _DEEPEST_NAMED:
        for field in reader.fields:
            written = writer.fields_dict.get(field.name)
            field_path = f"{path}.{field.name}"
            if written is None and not field.has_default:
                return f"field {field_path[1:]} is {verb} with no default"
            if written is not None and not _reads(field.type, written.type):
                return _avro_fault(field.type, written.type, verb, field_path)
    where = "the top-level type"
    if path:
        where = f"field {path[1:]}"
    return f"{where} changes in a way that one revision cannot read from the other"


def _protobuf_faults(old: Any, new: Any, prefix: str, seen: set[str]) -> Iterator[str]:
    if old.full_name != new.full_name:
        yield f"message {old.full_name} is renamed {new.full_name}"
    seen.add(old.full_name)
    for field in new.fields:
        if field.number not in old.fields_by_number and (field.is_repeated or field.is_required):
            yield f"field {prefix}{field.name} is added and is not optional"
    for field in old.fields:
        name = f"{prefix}{field.name}"
        successor = new.fields_by_number.get(field.number) or new.fields_by_name.get(field.name)
        if successor is None:
            if field.is_repeated or field.is_required:
                yield f"field {name} is removed and is not optional"
            continue
        before, after = _protobuf_traits(field), _protobuf_traits(successor)
        for trait in before:
            if before[trait] != after[trait]:
                yield f"field {name} changes its {trait}"
        if field.message_type and successor.message_type and field.message_type.full_name not in seen:
            yield from _protobuf_faults(field.message_type, successor.message_type, f"{name}.", seen)


def _protobuf_traits(field: Any) -> dict[str, object]:
    named_type = field.message_type or field.enum_type
    enum_values = None
    if field.enum_type:
        enum_values = {value.name: value.number for value in field.enum_type.values}
    return {
        "name": field.name,
        "number": field.number,
        "type": (field.type, named_type and named_type.full_name),
        "label": (field.is_repeated, field.is_required),
        "enum's values": enum_values,
    }
