"""Finds spec files by their names, their paths or their folders."""

import difflib
import os
from pathlib import Path

from provisioner.errors import BadInput
from pubsub_policies.units import format_list

FOLDER = Path("migrations")
SUFFIXES = (".yaml", ".yml")


def specs_in(folder: Path = FOLDER) -> list[Path]:
    """Return the specs in a folder and its subfolders. What starts with _ is for `extends`, and is no spec."""
    specs = []
    visited = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True, onerror=_refuse_unless_absent):
        # A symbolic link can lead back to a folder above it.
        if os.path.realpath(parent) in visited:
            subfolders.clear()
            continue
        visited.add(os.path.realpath(parent))
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "_")))
        for name in files:
            if name.lower().endswith(SUFFIXES) and not name.startswith((".", "_")):
                specs.append(Path(parent, name))
    return sorted(specs)


def _refuse_unless_absent(error: OSError) -> None:
    """A folder that cannot be read may hold specs, so it must not be passed over in silence."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise BadInput(f"{error.filename}: {error.strerror}. Its specs cannot be listed.") from error


def title_of(path: Path) -> str:
    """Return `dev/shop` for migrations/dev/shop.yaml. A spec outside migrations/ goes by its file's stem."""
    relative = Path(os.path.relpath(path, FOLDER))
    if relative.parts[0] == "..":
        return path.stem
    return relative.with_suffix("").as_posix()


def find(name: str) -> list[Path]:
    """Return the spec of that name or path, or else every spec in the folder of that name."""
    if not name.endswith("/") and (file := _file(name)):
        return [file]
    for folder in (FOLDER / name, Path(name)):
        if name and os.path.isdir(folder):  # noqa: PTH112
            if specs := specs_in(folder):
                return specs
            raise BadInput(f"{folder}/ holds no specs. {hint()}")
    raise BadInput(f'There is no migration "{name}", as a file or in {FOLDER}/. {hint(name)}')


def _file(name: str) -> Path | None:
    named = []
    if name and not Path(name).is_absolute():
        named = _with_stem(FOLDER / name)
    if len(named) > 1:
        raise BadInput(f"{named[0]} and {named[1]} have the same name. Remove or rename one.")
    candidates = [Path(name + suffix) for suffix in SUFFIXES]
    if "/" in name or name.lower().endswith(SUFFIXES):
        candidates = [Path(name), FOLDER / name, *candidates]
    # Unlike Path.is_file, this does not raise on a name that is too long.
    return next(filter(os.path.isfile, [*named, *candidates]), None)


def _with_stem(path: Path) -> list[Path]:
    """Return the YAML files whose path is this one and a suffix, in any case."""
    if not os.path.isdir(path.parent):  # noqa: PTH112
        return []
    names = {f"{path.name}{suffix}".lower() for suffix in SUFFIXES}
    files = [file for file in os.listdir(path.parent) if file.lower() in names]  # noqa: PTH208
    return [path.parent / file for file in sorted(files) if file.startswith(path.name)]


def hint(name: str = "") -> str:
    """Say which migration may have been meant."""
    titles = [title_of(path) for path in specs_in()]
    new = "`provisioner init NAME` writes a new one."
    close = [title for title in titles if Path(title).name == name]
    close = close or difflib.get_close_matches(name.removesuffix(".yaml")[:200], titles, n=1)
    if close:
        quoted = " or ".join(f'"{title}"' for title in close[:5])
        return f"Did you mean {quoted}? {new}"
    if titles:
        return f"{FOLDER}/ has: {format_list(titles, most=20)}. {new}"
    return new


def completions(typed: str) -> list[str]:
    """Return the migrations whose names start with what was typed in a shell."""
    try:
        titles = [title_of(path) for path in specs_in()]
    except BadInput:
        return []
    return [title for title in titles if title.startswith(typed)]
