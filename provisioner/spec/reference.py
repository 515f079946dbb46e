"""The spec's JSON Schema, generated from its sections."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from provisioner.spec.sections import Spec


class _AsWritten(GenerateJsonSchema):
    """Describes what a spec may hold, which is a little wider than what it is read into."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tuple_schema(self, schema: Any) -> dict[str, Any]:
        listed = super().tuple_schema(schema)
        return {"anyOf": [listed, listed["items"]]} if listed["items"].get("type") == "string" else listed

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        mapping = super().dict_schema(schema)
        value = mapping["additionalProperties"]
        other = {"type": "null"} if "$ref" in value else {"type": ["number", "boolean"]}
        return {**mapping, "additionalProperties": {"anyOf": [value, other]}}


def json_schema() -> str:
    schema = {"$schema": _AsWritten.schema_dialect, **Spec.model_json_schema(schema_generator=_AsWritten)}
    # A file with `extends`, or one that is extended, may leave these to another file.
    del schema["required"]
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
