import json

import pytest

from provisioner.formats.schemas import check_revision, compile_schema, same_definition
from tests.support import ROOT

AVRO = (ROOT / "migrations" / "order.avsc").read_text()
PROTO = (ROOT / "migrations" / "order.proto").read_text()


@pytest.mark.parametrize(
    ("kind", "definition", "encoding", "good", "bad"),
    [
        ("avro", AVRO, "json", b'{"id": 1,\n "status": "new"}', [b'{"id": "1", "status": "new"}', b"{}", b"I\ts\tt"]),
        ("avro", AVRO, "binary", b"\x02\x06new", [b"\x02\x06ne", b"\x02\x06new!"]),
        ("protobuf", PROTO, "json", b'{"id": "1"}', [b'{"other": 1}', b"[]"]),
        ("protobuf", PROTO, "binary", b"\x08\x01\x12\x03new", [b"\x12\x09new", b"\x08\x01\x78\x01"]),
    ],
)
def test_messages_are_held_to_the_schema(kind, definition, encoding, good, bad):
    validate = compile_schema(kind, definition)
    validate(good, encoding)
    for data in bad:
        with pytest.raises(ValueError, match="does not fit"):
            validate(data, encoding)


@pytest.mark.parametrize(
    ("kind", "definition", "said"),
    [
        ("avro", '{"type": "record"}', "not an Avro schema"),
        ("avro", "[" * 100_000, "not an Avro schema"),
        ("avro", " " * 300_001, "300,000 bytes"),
        ("protobuf", 'syntax = "proto3";\nmessage {', "line 2"),
        ("protobuf", 'syntax = "proto3"; message A {} message B {}', "2 top-level messages"),
        ("protobuf", 'syntax = "proto3"; import "google/protobuf/any.proto"; message A {}', "no imports"),
    ],
    ids=range(6),
)
def test_definitions_that_pubsub_refuses_are_refused(kind, definition, said):
    with pytest.raises(ValueError, match=said):
        compile_schema(kind, definition)


def record(*fields, name="Payment"):
    return {"type": "record", "name": name, "fields": list(fields)}


ID = {"name": "id", "type": "int"}
NOTE = {"name": "note", "type": "string"}


def payer(*fields):
    return {"name": "payer", "type": {"type": "array", "items": record(*fields, name="Payer")}}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (record(ID), record(ID, NOTE | {"default": ""}), None),
        (record(ID, NOTE | {"default": ""}), record(ID), None),
        (record(ID), record(ID, NOTE), "field note is added with no default"),
        (record(ID, NOTE), record(ID), "field note is removed with no default"),
        # A long can read an int, but not the other way round.
        (record(NOTE, ID), record(NOTE, ID | {"type": "long"}), "field id changes"),
        (record(ID), record(ID | {"type": ["null", "int"]}), "field id changes"),
        (record(payer(ID)), record(payer(ID, NOTE)), "field payer.note is added"),
        (record(ID), record(ID, name="Other"), "top-level type changes"),
    ],
)
def test_avro_revisions_must_read_each_other(old, new, said):
    if said is None:
        check_revision("avro", json.dumps(old), json.dumps(new))
        return
    with pytest.raises(ValueError, match=f"{said}.*a new name"):
        check_revision("avro", json.dumps(old), json.dumps(new))


PAYMENT = """syntax = "proto3";
message Payment {
  string id = 1; int64 paid_at = 2; State state = 3; repeated Line lines = 4; Payment refund = 5;
  enum State { UNSET = 0; OPEN = 1; }
  message Line { int32 count = 1; }
}"""


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("int64 paid_at = 2;", "optional string paid_on = 6;", None),
        ("int64 paid_at", "string paid_at", "field paid_at changes its type"),
        ("paid_at = 2", "paid_at = 6", "field paid_at changes its number"),
        ("OPEN = 1;", "OPEN = 1; PAID = 2;", "field state changes its enum's values"),
        ("repeated Line lines = 4;", "", "field lines is removed"),
        ("int32 count", "int32 amount", "field lines.count changes its name"),
    ],
)
def test_a_protobuf_revision_may_only_add_or_remove_optional_fields(before, after, said):
    if said is None:
        check_revision("protobuf", PAYMENT, PAYMENT.replace(before, after))
        return
    with pytest.raises(ValueError, match=f"{said}.*a new name"):
        check_revision("protobuf", PAYMENT, PAYMENT.replace(before, after))


ONE_LINE_AVRO = '{"type":"record","name":"Order","fields":[{"name":"note","type":"string","default":"a b"}]}'
ONE_LINE_PROTOBUF = 'syntax="proto2";message Order{optional string note=1[default="a b"];}'


@pytest.mark.parametrize(
    ("kind", "original", "saved_again"),
    [
        ("avro", ONE_LINE_AVRO, json.dumps(json.loads(ONE_LINE_AVRO), indent="\t").replace("\n", "\r\n")),
        (
            "protobuf",
            ONE_LINE_PROTOBUF,
            'syntax = "proto2";\r\nmessage Order {\r\n\toptional string note = 1 [default = "a b"];\r\n}\r\n',
        ),
    ],
)
def test_layout_does_not_make_another_definition_but_a_space_in_a_value_does(kind, original, saved_again):
    assert same_definition(kind, original, saved_again)
    assert not same_definition(kind, original, original.replace("a b", "a  b"))
    assert not same_definition(kind, original, "not a schema")
