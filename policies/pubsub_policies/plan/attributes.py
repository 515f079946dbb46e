"""Typed attributes of one side of a change, with unknown references resolved and sensitive text noted."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from ..model import UNKNOWN, Unknown, project_of
from ..units import SensitiveNumber
from .changes import ResourceChange, Step, Values, dig
from .instances import TerraformPlan
from .references import Site
from .resolve import KINDS, Resolver, path_of


class Lookup:
    """What reading any one resource needs to know of the whole plan."""

    def __init__(self, plan: TerraformPlan, source: str) -> None:
        self.plan, self.source = plan, source
        self.resolver = Resolver(plan)
        self.sensitive: set[str] = set()
        self.shown_projects: set[str] = set()
        self.named: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.policies = {each.stand_in: each for each in plan.instances if each.type == "data.google_iam_policy"}
        for instance in plan.instances:
            kind = KINDS.get(instance.type)
            if kind and instance.after and isinstance(name := instance.after.get("name"), str):
                self.named[kind, name].add(path_of(kind, instance.after, instance.stand_in))

    def secrets(self) -> frozenset[str]:
        """The sensitive values read so far. A project that the plan shows anyway is no secret inside one's path."""
        shown = {f"projects/{project}" for project in self.shown_projects}
        return frozenset(
            value.removeprefix(project) if (project := project_of(value) or "") in shown else value
            for value in self.sensitive
        )

    def default_project(self, instance: ResourceChange) -> str | None:
        """Of the instance's provider, where the plan shows it."""
        key = (self.plan.configuration(instance) or {}).get("provider_config_key", "")
        if key in self._projects_filled_in:
            return self._projects_filled_in[key]
        provider = self.plan.providers.get(key) or {}
        if "module_address" in provider:
            return None
        expression = dig(provider, ("expressions", "project"))
        project = self.resolver.tracer.constant(expression, Site((), {}, None, {}))
        return project if isinstance(project, str) else None

    @cached_property
    def _projects_filled_in(self) -> dict[str, str]:
        """By provider. A new resource that names no project gets the provider's, however that was set."""
        projects = {}
        for instance in self.plan.instances:
            if instance.type in KINDS and instance.created and instance.after:
                block, project = self.plan.configuration(instance), instance.after.get("project")
                if block and "project" not in block.get("expressions", ()) and isinstance(project, str):
                    projects[block.get("provider_config_key", "")] = project
        return projects


class Attributes:
    def __init__(self, lookup: Lookup, instance: ResourceChange, values: Values) -> None:
        self.lookup, self.instance, self.values = lookup, instance, values
        # The fields that every resource of the model has.
        self.origin: dict[str, Any] = {
            "address": instance.address,
            "source": lookup.source,
            "touched": instance.touched,
            "created": instance.created,
        }

    def typed(self, kind: type, *steps: Step) -> Any:
        value = self.values.get(*steps)
        if value is not None and value is not UNKNOWN and not isinstance(value, kind):
            raise TypeError(f"{steps[0]} is not a {kind.__name__}")
        return value

    def text(self, *steps: Step) -> str | Unknown:
        value = self.values.get(*steps)
        if value is None:
            return ""
        if isinstance(value, str):
            if self.values.sensitive.get(steps[0]) and self.values.is_sensitive(*steps):
                self.lookup.sensitive.add(value)
            return value
        if isinstance(value, Unknown):
            return value
        raise TypeError(f"{steps[0]} is not text")

    def flag(self, name: str) -> bool | Unknown:
        value: bool | Unknown | None = self.typed(bool, name)
        return False if value is None else value

    def seconds(self, *steps: Step) -> int | Unknown | None:
        """A number, or a duration such as `600s`. None where it is not set."""
        value = self.values.get(*steps)
        if isinstance(value, Unknown):
            return value
        if not value:
            return None
        try:
            seconds = int(float(str(value).removesuffix("s")))
        except (ValueError, OverflowError):
            # Google will refuse it, so it cannot be judged.
            return UNKNOWN
        return SensitiveNumber(seconds) if self.values.is_sensitive(*steps) else seconds

    def is_unset(self, name: str) -> bool:
        return self.values.get(name) is UNKNOWN and self.lookup.resolver.is_unset(self.instance, name)

    def own_path(self, kind: str) -> str:
        self.text("account_id" if kind == "account" else "name")
        if isinstance(project := self.text("project"), str) and not self.values.is_sensitive("project"):
            self.lookup.shown_projects.add(project)
        return path_of(kind, self.values, self.instance.stand_in)

    def reference(self, kind: str, *steps: Step) -> str | Unknown:
        """The path of the topic, subscription or account that an attribute names."""
        name = self.text(*steps)
        if isinstance(name, Unknown):
            return self.lookup.resolver.resolve(self.instance, steps, kind)
        if kind == "account":
            return name.rpartition("/")[2]
        if "/" in name:
            return name if name.startswith("projects/") else f"projects/{name.replace('/', f'/{kind}s/', 1)}"
        project = self.text("project")
        if isinstance(project, Unknown) or not project:
            # A grant's id starts with its resource's path.
            project = (project_of(self.text("id")) or "").removeprefix("projects/")
        if project:
            return f"projects/{project}/{kind}s/{name}"
        default = self.lookup.default_project(self.instance)
        path, namesakes = f"projects/{default or '-'}/{kind}s/{name}", self.lookup.named.get((kind, name), set())
        if path in namesakes or not namesakes:
            return path
        # A plan shows "${var.stage}-app" as var.stage alone, so a project that holds the value may be the default.
        if default and self.is_unset("project") and not any(default in (project_of(one) or one) for one in namesakes):
            return path
        return next(iter(namesakes)) if len(namesakes) == 1 else Unknown(path, frozenset(namesakes))
