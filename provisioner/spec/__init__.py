"""Loads migrations."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from provisioner.errors import BadInput, Refused
from provisioner.spec import lookup, validation
from provisioner.spec.lookup import FOLDER
from provisioner.spec.migration import Migration
from pubsub_policies.findings import Finding, Location
from pubsub_policies.units import format_list

__all__ = ["FOLDER", "BrokenSpec", "LoadedSpecs", "Migration", "load", "load_each"]

_PROBLEM = re.compile(r"(?m)^(.+?):([0-9]+): (.*)$")


@dataclass(frozen=True)
class BrokenSpec:
    title: str
    path: Path
    # This lists every problem, each with its file and line.
    message: str

    def findings(self) -> Iterator[Finding]:
        problems = _PROBLEM.findall(self.message)
        for file, line, text in problems:
            yield Finding("invalid-spec", "fail", self.title, text, location=Location(file, int(line)))
        if not problems:
            yield Finding("invalid-spec", "fail", self.title, self.message, location=Location(str(self.path), 1))


@dataclass(frozen=True)
class LoadedSpecs:
    migrations: list[Migration]
    broken: list[BrokenSpec]

    def all_or_none(self) -> list[Migration]:
        if self.broken:
            raise BadInput("\n".join(dict.fromkeys(spec.message for spec in self.broken)))
        return self.migrations


def load(name: str, target: str | None = None, strict: bool = True) -> Migration:
    """Load the migration of that name or path. `target` overrides the spec's.

    A command that only looks at, empties or removes a stream turns `strict` off. It then accepts settings that cannot
    work together, since a stream may have been built with them.
    """
    paths = lookup.find(name)
    if len(paths) > 1:
        titles = format_list([lookup.title_of(path) for path in paths], most=10)
        raise BadInput(f'"{name}" is a folder of specs, and this command works on one. Name one of: {titles}.')
    return validation.read(paths[0], target, strict)


def load_each(
    names: Sequence[str], every: bool = False, target: str | None = None, strict: bool = True, managed: bool = False
) -> LoadedSpecs:
    """Load the migrations and folders that are named, or all. A bad spec does not keep the others from loading.

    A command that runs Terraform sets `managed`, which passes over the streams that were handed over.
    """
    found = [lookup.find(name) for name in names]
    paths = [path for paths_of_name in found for path in paths_of_name]
    if every:
        paths += lookup.specs_in()
    if every and not paths:
        raise BadInput(f"{FOLDER}/ holds no specs. {lookup.hint()}")
    if not paths:
        raise BadInput(f"Name a migration (in make, MIGRATION=NAME), or use --all. {lookup.hint()}")

    migrations = []
    broken = []
    for path, title in _titles(paths).items():
        try:
            migrations.append(replace(validation.read(path, target, strict), title=title))
        except BadInput as error:
            broken.append(BrokenSpec(title, path, str(error)))
    broken += _rivals(migrations)
    refused = {spec.path for spec in broken}
    migrations = [migration for migration in migrations if migration.path not in refused]
    if managed:
        named_alone = {_identity(paths_of_name[0]) for paths_of_name in found if len(paths_of_name) == 1}
        migrations = _not_handed_over(migrations, named_alone)
    return LoadedSpecs(migrations, broken)


def _identity(path: Path) -> Path:
    """A link to another spec is a migration of its own, because the name and `extends` go by the link's place."""
    return path.parent.resolve() / path.name


def _titles(paths: list[Path]) -> dict[Path, str]:
    """Give each distinct spec a title. Outside migrations/, two specs with one name go by their paths."""
    distinct = {_identity(path): path for path in paths}.values()
    titles = {path: lookup.title_of(path) for path in distinct}
    counts = Counter(titles.values())
    for path, title in titles.items():
        if counts[title] > 1:
            titles[path] = str(path)
    return titles


def _not_handed_over(migrations: list[Migration], named: set[Path]) -> list[Migration]:
    managed = [migration for migration in migrations if not migration.spec.handed_over]
    for migration in migrations:
        if migration.spec.handed_over and (_identity(migration.path) in named or not managed):
            raise Refused(
                f"{migration.path} says `handed_over: true`, so another Terraform manages this stream. "
                "Change it there. To take it back, remove that line and run `provisioner adopt`."
            )
    return managed


def _rivals(migrations: list[Migration]) -> Iterator[BrokenSpec]:
    """Two specs that claim one resource are both refused, since either could be the mistaken one."""
    owners: dict[tuple[str, str], Migration] = {}
    problems: dict[Path, list[str]] = {migration.path: [] for migration in migrations}
    for migration in migrations:
        for claim in _claims(migration):
            owner = owners.setdefault((migration.target, claim), migration)
            if owner is not migration:
                problem = f"{owner.path} and {migration.path} both claim {claim}. Give it another name in one of them."
                problems[owner.path].append(problem)
                problems[migration.path].append(problem)
    for migration in migrations:
        if found := problems[migration.path]:
            yield BrokenSpec(migration.title, migration.path, "\n".join(found[:5]))


def _claims(migration: Migration) -> Iterator[str]:
    yield f"the name {migration.name} in {migration.project}"
    for topic in migration.all_topics:
        yield topic.path
    for subscription in migration.all_subscriptions:
        yield subscription.path
    if migration.schema:
        yield migration.schema.path
    # An account that is only used, by its email, is not claimed.
    if migration.account.managed:
        yield migration.account.email
