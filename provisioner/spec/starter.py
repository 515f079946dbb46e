"""Writes new specs: the commented starter of `init`, and those that `init --from` works out."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from provisioner import connectors
from provisioner.cost import inputs
from provisioner.errors import BadInput, Refused
from provisioner.formats.yamlfile import Place
from provisioner.report.common import printable
from provisioner.spec import fields, validation
from provisioner.spec.lookup import FOLDER, SUFFIXES
from pubsub_policies import limits

# This connector's guide names a topic after its source and destination.
ROUTED = "wirekite"
KnownRegion = Annotated[str, BeforeValidator(inputs.region)]

_WIDTH = 120
# YAML reads such text back as it is. Any other text is quoted.
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off)$)([A-Za-z_]|[0-9]+[a-z]+$)[A-Za-z0-9_./-]*")

_TEXT = """\
# `provisioner schema` describes every key, in a form that editors can use.
project: {project}
region: {region} # Ordering and exactly-once hold within one region: run the connector here.
target: {target} # gcp or sandbox. --target overrides it.
{connector}
# Who may impersonate the stream's service account. `verify` needs this, even for a project owner.
{impersonators}

topic:
  name: "{topic}"
  # retention: 7d # Keeps acked changes too, for `replay`. Billed as storage.

subscriptions: # One for each consumer.
  reader:{reader}
    ack_deadline: 60s
    retention: 1d # A consumer that is down for longer loses changes.
    ordering: true
    exactly_once: true
    # drain: true # Gives the account editor on this subscription, as Wirekite's guide asks for its drain helper.
    # consumers: ["serviceAccount:loader@{project}.iam.gserviceaccount.com"] # Default: the migration's account.

# Tells you long before retention ends. List channels with `gcloud beta monitoring channels list`.
alerts:
  channels: [] # Such as projects/{project}/notificationChannels/123.

# What the forecast prices. Measure your database, and name the file here:
#   provisioner measure DATABASE_URL --over 1h --out {folder}/{name}.csv
# workload: {{tables: {name}.csv}}

# Shared Terraform state, which CI needs. Default: local, under .provisioner/.
# state: {{bucket: {project}-tfstate}}
"""
_TABLES = (
    "# tables: [public.orders, public.customers] # A topic for each table, as BigQuery needs. Default: one for all.\n"
)


def checked(flag: str, kind: Any, value: str) -> str:
    try:
        return str(TypeAdapter(kind).validate_python(value))
    except ValidationError as error:
        raise BadInput(f"{flag}: {error.errors()[0]['ctx']['error']}.") from error


def path_for(name: str) -> Path:
    """Return where a new spec goes, and refuse a name that is unusable or taken. It may be FOLDER/NAME."""
    for part in name.split("/"):
        validation.check_name(part, "NAME")
    for suffix in SUFFIXES:
        if (taken := FOLDER / f"{name}{suffix}").exists():
            raise Refused(f"{taken} exists already. Edit it, or choose another name.")
    return FOLDER / f"{name}.yaml"


def write(
    name: str,
    project: str,
    region: str,
    target: str,
    connector: str | None,
    route: tuple[str, str] | None,
    operator: str | None,
) -> Path:
    """Write the starter. `route` is Wirekite's source and destination, and `operator` is the member who will verify."""
    path = path_for(name)
    stem = path.stem
    reader = ""
    if not limits.is_name(stem):
        stem = f"cdc-{stem}"
        reader = f"\n    name: {stem}-reader"
    topic = stem
    if route:
        topic = f"{stem}-wirekite-{route[0]}-to-{route[1]}"
    impersonators = '# impersonators: ["user:you@example.com"]'
    if operator:
        impersonators = f"impersonators: [{_scalar(operator)}]"
    text = _TEXT.format(
        name=path.stem,
        folder=path.parent,
        project=project,
        region=region,
        target=target,
        connector=_connector_lines(connector),
        impersonators=impersonators,
        topic=checked("--source and --destination", fields.ResourceName, topic),
        reader=reader,
    )
    _save(path, text, {})
    return path


def _connector_lines(name: str | None) -> str:
    if name is None:
        return f"# connector: debezium # One of {', '.join(connectors.NAMES)}.\n{_TABLES}"
    if connectors.get(name).topic_per_table:
        return f"connector: {name}\n{_TABLES}"
    return f"connector: {name}\n"


def write_spec(
    name: str, data: Mapping[str, Any], comments: Mapping[Place, str], files: Mapping[str, str] | None = None
) -> Path:
    """Write a spec, and beside it the `files` that it names. Nothing is left behind unless the spec is valid."""
    path = path_for(name)
    _save(path, spec_text(data, comments), files or {})
    return path


def _save(path: Path, text: str, files: Mapping[str, str]) -> None:
    contents = {path: text}
    for name, content in files.items():
        file = path.with_name(name)
        if not file.exists():
            contents[file] = content
        elif file.read_bytes() != content.encode():
            raise Refused(f"{file} exists already, with other content. Move it away, or choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    for file, content in contents.items():
        file.write_bytes(content.encode())
    try:
        validation.read(path, None, strict=True)
    except BadInput as error:
        for file in contents:
            file.unlink()
        raise BadInput(f"The spec was not written, because it would not be valid:\n{error}") from error


def spec_text(data: Mapping[str, Any], comments: Mapping[Place, str]) -> str:
    """Return YAML with each comment above its key or list item. The comment of the place () heads the file."""
    lines = [*_comment(comments.get((), ""), ""), *_mapping(data, (), "", comments)]
    return "".join(f"{line}\n" for line in lines)


def _mapping(data: Mapping[str, Any], parent: Place, indent: str, comments: Mapping[Place, str]) -> Iterator[str]:
    for key, value in data.items():
        if value is None:
            continue
        place = (*parent, key)
        start = f"{indent}{_scalar(key)}:"
        is_block = bool(value) and isinstance(value, Mapping | list | tuple)
        if not parent and (place in comments or (is_block and not _fits_a_line(start, value, place, comments))):
            yield ""
        yield from _comment(comments.get(place, ""), indent)
        if not is_block or _fits_a_line(start, value, place, comments):
            yield f"{start} {_inline(value)}"
        elif isinstance(value, Mapping):
            yield start
            yield from _mapping(value, place, f"{indent}  ", comments)
        else:
            yield start
            yield from _sequence(value, place, f"{indent}  ", comments)


def _sequence(items: list[Any], parent: Place, indent: str, comments: Mapping[Place, str]) -> Iterator[str]:
    for index, item in enumerate(items):
        yield from _comment(comments.get((*parent, index), ""), indent)
        if not (item and isinstance(item, Mapping)):
            yield f"{indent}- {_inline(item)}"
            continue
        first, *rest = _mapping(item, (*parent, index), f"{indent}  ", comments)
        yield f"{indent}- {first.lstrip()}"
        yield from rest


def _fits_a_line(start: str, value: Any, place: Place, comments: Mapping[Place, str]) -> bool:
    """Only a short list of plain values, with no comments of their own, is written on its key's line."""
    if isinstance(value, Mapping):
        return False
    for index, item in enumerate(value):
        if isinstance(item, Mapping) or (*place, index) in comments:
            return False
    return len(f"{start} {_inline(value)}") <= _WIDTH


def _inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_inline(item) for item in value)}]"
    return _scalar(value)


def _scalar(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    # YAML refuses control characters, and takes some other invisible ones for line ends.
    return f'"{printable(escaped)}"'


def _comment(text: str, indent: str) -> Iterator[str]:
    for paragraph in text.splitlines():
        width = _WIDTH - len(indent) - 2
        for line in textwrap.wrap(printable(paragraph), width, break_long_words=False, break_on_hyphens=False):
            yield f"{indent}# {line}"
