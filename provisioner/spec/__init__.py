"""Finds and loads migrations."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path

from provisioner.errors import BadInput, Refused
from provisioner.spec import validation
from provisioner.spec.migration import Migration
from pubsub_policies.units import format_list

__all__ = ["FOLDER", "Migration", "load", "load_managed", "load_many"]

FOLDER = Path("migrations")
_SUFFIXES = (".yaml", ".yml")


def _every_spec() -> list[Path]:
    files = sorted(FOLDER.iterdir()) if FOLDER.is_dir() else []
    return [file for file in files if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")]


def _hint(name: str = "") -> str:
    names = [file.stem for file in _every_spec()]
    close = difflib.get_close_matches(name, names, n=1)
    new = "`provisioner init NAME` writes a new one."
    if close:
        return f'Did you mean "{close[0]}"? {new}'
    return f"{FOLDER}/ has: {format_list(names, most=20)}. {new}" if names else new


def _find(name: str) -> Path:
    if Path(name).name != name or Path(name).suffix.lower() in _SUFFIXES:
        found = [file for file in (Path(name), FOLDER / name) if file.is_file()][:1]
    else:
        found = [file for file in _every_spec() if file.stem == name]
        found = found or [file for suffix in _SUFFIXES if (file := Path(name + suffix)).is_file()]
    if not found:
        raise BadInput(f'There is no migration "{name}", as a file or in {FOLDER}/. {_hint(Path(name).stem)}')
    if len(found) > 1:
        raise BadInput(f"{found[0]} and {found[1]} have the same name. Remove or rename one.")
    return found[0]


def load(name: str, target: str | None = None, strict: bool = True) -> Migration:
    """The migration of that name or path. `target` overrides the spec's.

    A command that only looks at, empties or removes a stream turns `strict` off. It then accepts settings that cannot
    work together, since a stream may have been built with them.
    """
    return validation.read(_find(name), target, strict)


def load_many(
    names: Sequence[str], every: bool = False, target: str | None = None, strict: bool = True
) -> list[Migration]:
    """The migrations named, or all. Reports the problems of all at once, and refuses two that claim one thing."""
    paths = [*map(_find, names), *(_every_spec() if every else [])]
    if not paths:
        problem = f"{FOLDER}/ holds no specs." if every else "Name a migration (in make, MIGRATION=NAME), or use --all."
        raise BadInput(f"{problem} {_hint()}")
    migrations, problems = [], []
    for path in {path.resolve(): path for path in paths}.values():
        try:
            migrations.append(validation.read(path, target, strict))
        except BadInput as error:
            problems.append(str(error))
    problems += _shared_claims(migrations)
    if problems:
        raise BadInput("\n".join(problems))
    return migrations


def load_managed(
    names: Sequence[str], every: bool = False, target: str | None = None, strict: bool = True
) -> list[Migration]:
    """As `load_many`, for a command that runs Terraform. `every` passes over what was handed over."""
    migrations = load_many(names, every, target, strict)
    managed = [migration for migration in migrations if not migration.spec.handed_over]
    named = {_find(name).resolve() for name in names}
    for migration in migrations:
        if migration.spec.handed_over and (migration.path.resolve() in named or not managed):
            raise Refused(
                f"{migration.path} says `handed_over: true`, so another Terraform manages this stream. "
                "Change it there. To take it back, remove that line and run `provisioner adopt`."
            )
    return managed


def _shared_claims(migrations: list[Migration]) -> Iterator[str]:
    owners: dict[tuple[str, str], Migration] = {}
    for migration in migrations:
        claims = [f"the name {migration.name} in {migration.project}"]
        claims += [topic.path for topic in migration.all_topics]
        claims += [subscription.path for subscription in migration.all_subscriptions]
        if migration.schema:
            claims.append(migration.schema.path)
        # An account that is only used, by its email, is not claimed.
        if migration.account.managed:
            claims.append(migration.account.email)
        for claim in claims:
            owner = owners.setdefault((migration.target, claim), migration)
            if owner is not migration:
                yield f"{owner.path} and {migration.path} both claim {claim}. Give it another name in one of them."
