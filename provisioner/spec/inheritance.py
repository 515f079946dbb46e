"""Reads a spec together with the files that it `extends`, and remembers where each value was written."""

import os
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from provisioner.errors import BadInput
from provisioner.formats import yamlfile
from provisioner.formats.files import UnreadableFile
from provisioner.formats.yamlfile import Document, Place

_MOST_FILES = 20
# These keys name files. Each is relative to the file in which it was written.
_FILE_KEYS = (("topic", "schema", "file"), ("workload", "tables"))


@dataclass(frozen=True)
class Layer:
    path: Path
    document: Document


def read(path: Path, document: Document) -> list[Layer]:
    """Return the spec's own layer, then the one that it extends, and so on."""
    layers = [Layer(path, document)]
    while (written := layers[-1].document.data.get("extends")) is not None:
        child = layers[-1]
        where = f"{child.path}:{child.document.line(('extends',))}: extends"
        if not isinstance(written, str) or "\0" in written:
            raise BadInput(f"{where}: give the path of one file, such as ../_shop.yaml. That file may extend another.")
        base = _tidied(child.path.parent / written)
        if os.path.realpath(base) in {os.path.realpath(layer.path) for layer in layers}:
            circle = " -> ".join([*(str(layer.path) for layer in layers), str(base)])
            raise BadInput(f"{where}: these files extend each other in a circle: {circle}. Remove one `extends`.")
        if len(layers) == _MOST_FILES:
            raise BadInput(f"{where}: a spec may be made of up to {_MOST_FILES} files. Merge some of them.")
        try:
            inherited = yamlfile.read(base)
        except UnreadableFile as error:
            raise BadInput(f"{where}: {base}: {error.reason}. The path is relative to {child.path.parent}/.") from error
        if not isinstance(inherited.data, dict):
            raise BadInput(f"{where}: {base} holds no keys. Write the shared settings there, as in a spec.")
        layers.append(Layer(base, inherited))
    return layers


def _tidied(path: Path) -> Path:
    """Take out each `..`, unless a symbolic link makes that another file."""
    tidy = Path(os.path.normpath(path))
    if os.path.realpath(tidy) == os.path.realpath(path):
        return tidy
    return path


def merged(layers: list[Layer]) -> dict[str, Any]:
    """Maps merge, any other value replaces, and `null` removes."""
    if len(layers) == 1:
        return dict(layers[0].document.data)
    data: dict[str, Any] = {}
    for layer in reversed(layers):
        data = _merge(data, layer.document.data, (), layer, layers[0].path.parent)
    return data


def _merge(inherited: dict[str, Any], own: dict[str, Any], parent: Place, layer: Layer, folder: Path) -> dict[str, Any]:
    result = dict(inherited)
    for key, value in own.items():
        place = (*parent, key)
        if place in layer.document.nulls:
            result.pop(key, None)
        elif value is None:
            # A key with nothing after it must not remove a subscription, because in a lone spec it adds one.
            result.setdefault(key, None)
        elif isinstance(value, dict):
            below = result.get(key)
            result[key] = _merge(below if isinstance(below, dict) else {}, value, place, layer, folder)
        elif place in _FILE_KEYS and isinstance(value, str) and layer.path.parent != folder:
            result[key] = os.path.join(os.path.relpath(layer.path.parent.resolve(), folder.resolve()), value)  # noqa: PTH118
        else:
            result[key] = value
    return result


def origin(layers: list[Layer], place: Place) -> tuple[Path, int]:
    """Return the file and line in which a value was written or, if it is absent, its nearest parent was."""
    # A list is inherited whole, so its key decides the file.
    keys: Place = tuple(takewhile(lambda part: isinstance(part, str), place))
    for length in range(len(keys), 0, -1):
        for layer in layers:
            if keys[:length] in layer.document.lines:
                return layer.path, layer.document.line(place)
    return layers[0].path, 1
