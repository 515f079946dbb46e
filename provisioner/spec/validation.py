"""Turns a spec file into a Migration, or reports every problem in it at once."""

import difflib
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from provisioner.connectors.connector import Problem
from provisioner.errors import BadInput
from provisioner.formats import yamlfile
from provisioner.formats.files import UnreadableFile, read_capped
from provisioner.formats.yamlfile import Place
from provisioner.spec import inheritance
from provisioner.spec.conflicts import conflicts, naming_conflicts
from provisioner.spec.fields import Section, composed, shown
from provisioner.spec.inheritance import Layer
from provisioner.spec.migration import Migration
from provisioner.spec.resolve import resolve
from provisioner.spec.sections import Spec
from pubsub_policies.units import format_count

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MOST_SHOWN = 50
_MAPPING = "keys and values are needed here, not {value}. Indent them under it, or write {{}} for the defaults"
_MESSAGES = {
    "missing": "this key is required. Add it",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "tuple_type": "a list is needed here, not {value}. Write it as [a, b]",
    "string_type": "text is needed here, not {value}. Quote it, or remove a space after a colon",
    "bool_parsing": "{value} is neither true nor false. Use one of those",
    "int_parsing": "{value} is not a whole number. Use digits only",
    "literal_error": "{value} is not allowed. Use {expected}",
    "greater_than_equal": "{value} is under the limit of {ge}. Use {ge} or more",
    "less_than_equal": "{value} is over the limit of {le}. Use {le} or less",
    "too_short": "it is empty. Add an entry, or remove the key",
    "too_long": "it has {actual_length} entries, and the limit is {max_length}. Remove some",
}


def check_name(name: str, where: object) -> None:
    if name.startswith("_"):
        raise BadInput(f"{where}: a file that starts with _ holds shared settings. Name a spec that extends it.")
    if not _NAME.fullmatch(name):
        raise BadInput(f"{where}: {shown(name)} cannot name a migration. Use up to 100 letters, digits, - _ and dots.")


def layers_of(path: Path) -> list[Layer]:
    document = yamlfile.read(path)
    if not isinstance(document.data, dict):
        raise BadInput(f"{path}:1: this is not a spec. It needs at least the lines `project: ID` and `region: REGION`.")
    return inheritance.read(path, document)


def read(path: Path, target: str | None, strict: bool) -> Migration:
    check_name(path.stem, path)
    layers = layers_of(path)
    spec, problems = _validate(inheritance.merged(layers))
    try:
        definition = _definition(path, spec)
    except ValueError as error:
        definition = ""
        problems.append((("topic", "schema", "file"), str(error)))
    migration = resolve(path, spec, definition, target)
    found = conflicts(migration) if strict else naming_conflicts(migration)
    problems += _apart_from(found, {place for place, _ in problems})
    if problems or any(layer.document.repeats for layer in layers):
        raise BadInput(_listed(layers, problems))
    return replace(migration, files=tuple(layer.path for layer in layers))


def _apart_from(found: Iterable[Problem], faulty: set[Place]) -> list[Problem]:
    """A key that was set aside as faulty must not be blamed again for its default."""
    # Without the list of tables, every subscription's names and destinations would look wrong.
    if any(place[:1] == ("tables",) for place in faulty):
        return []
    around: set[Place] = set()
    for place in faulty:
        around.update(place[:length] for length in range(2, len(place)))

    problems = []
    for place, text in found:
        is_in_faulty_key = any(place[:length] in faulty for length in range(1, len(place) + 1))
        if place not in around and not is_in_faulty_key:
            problems.append((place, text))
    return problems


def _listed(layers: list[Layer], problems: list[Problem]) -> str:
    spec_path = layers[0].path
    located = [(*inheritance.origin(layers, place), f"{_dotted(place)}: {text}") for place, text in problems]
    for layer in layers:
        located += [(layer.path, line, text) for line, text in layer.document.repeats]
    distinct = sorted(dict.fromkeys(located), key=lambda problem: problem[:2])
    lines = []
    for path, number, text in distinct[:_MOST_SHOWN]:
        line = f"{path}:{number}: {text}"
        if not text.endswith("?"):
            line += "."
        if path != spec_path:
            line += f" (Inherited by {spec_path}.)"
        lines.append(line)
    return "\n".join([*lines, f"{format_count(len(distinct), 'problem')}. Nothing was changed."])


def _dotted(place: Place) -> str:
    text = ""
    for part in place:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            text += f".{part[:80]}"
    return text.lstrip(".")


def _validate(data: dict[str, Any]) -> tuple[Spec, list[Problem]]:
    """Return the spec without its faulty keys, so that the rest can be checked for conflicts, and their problems."""
    problems: list[Problem] = []
    blanks: dict[str, str] = {}
    while True:
        try:
            return Spec.model_validate(data).model_copy(update=blanks), problems
        except ValidationError as error:
            found = [_problem(details) for details in error.errors()]
            absent = {details["loc"] for details in error.errors() if details["type"] == "missing"}
        if not problems:
            problems = found
            # Aliases share their values, so keys are removed from a copy.
            data = json.loads(json.dumps(data))
        for place, _ in found:
            if place in {("project",), ("region",)}:
                # These are required, so they get a value that passes as either, and are blanked afterwards.
                data[str(place[0])] = "us-central1"
                blanks[str(place[0])] = ""
            else:
                _remove(data, place[:-1] if place in absent else place)


def _remove(data: Any, place: Place) -> None:
    """Remove the key at `place`, or the whole list that holds it."""
    while len(place) > 1 and isinstance(data.get(place[0]), dict):
        data, place = data[place[0]], place[1:]
    data.pop(place[0], None)


def _problem(details: ErrorDetails) -> Problem:
    place = tuple(part for part in details["loc"] if part != "[key]")
    context = details.get("ctx", {})
    if details["type"] == "value_error":
        return place, str(context["error"])
    if details["type"] == "extra_forbidden":
        known = _keys_at(place[:-1])
        close = difflib.get_close_matches(str(place[-1])[:80].lower(), known, n=1)
        return place, "unknown key. " + (f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(known)}")
    value = _described(details["input"])
    if details["type"] in _MESSAGES:
        return place, _MESSAGES[details["type"]].format(value=value, **context)
    return place, f"{value} is not allowed. {details['msg']}"


def _described(given: object) -> str:
    if isinstance(given, list):
        return "a list"
    if isinstance(given, dict):
        return "keys and values"
    if given in (None, ""):
        return "nothing"
    # An address that is put under the wrong key may hold a token.
    return "an address" if re.search(r"://|\?\w+=", str(given)) else shown(given)


def sections_in(annotation: Any) -> Iterator[type[Section]]:
    """Yield the sections that a field's type holds, however it is wrapped."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def _keys_at(place: Place) -> list[str]:
    section: type[Section] = Spec
    parts = iter(place)
    for part in parts:
        field = next(field for name, field in section.model_fields.items() if part == (field.alias or name))
        section = next(sections_in(field.annotation))
        if get_origin(field.annotation) in (dict, tuple):
            next(parts, None)
    return [field.alias or name for name, field in section.model_fields.items()]


def _definition(path: Path, spec: Spec) -> str:
    schema = spec.topic.message_schema
    if schema is None:
        return ""
    from provisioner.formats import schemas

    file = path.parent / schema.file
    try:
        content = read_capped(file, yamlfile.MAX_BYTES)
        # Reading it as text gives the same definition whichever line ends it was saved with.
        definition = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
        schemas.compile_schema(schema.type, definition)
    except UnreadableFile as error:
        raise ValueError(f"{file}: {error.reason}. The path is relative to the spec") from error
    except UnicodeError as error:
        raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8") from error
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    return composed(definition)
