"""Reads typed attributes from one side of a change, resolving unknown references and noting sensitive text."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

from .. import paths
from ..model import UNKNOWN, Unknown
from ..units import SensitiveNumber
from ..written import SourceReader, Written
from .changes import ResourceChange, Step, Values, dig
from .identities import KINDS, path_of
from .instances import TerraformPlan
from .references import Site, Tracer
from .resolve import Resolver


class PlanIndex:
    """What the reading of any one resource needs to know about the whole plan."""

    def __init__(self, plan: TerraformPlan, source: str, read_source: SourceReader | None) -> None:
        self.plan = plan
        self.source = source
        self._read_source = read_source
        self.tracer = Tracer(plan, self._written_at)
        self.resolver = Resolver(plan, self.tracer)
        self.sensitive: set[str] = set()
        self.shown_projects: set[str] = set()
        # This has the paths of the plan's resources, by their kind and short name.
        self.namesakes: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.policies: dict[str, ResourceChange] = {}
        self.looks_up_streams = False
        for instance in plan.instances:
            if instance.type == "data.google_iam_policy":
                self.policies[instance.stand_in] = instance
            elif instance.type in ("data.google_pubsub_topic", "data.google_pubsub_subscription"):
                self.looks_up_streams = True
            elif instance.type in KINDS and instance.after:
                kind = KINDS[instance.type]
                name = instance.after.get("name")
                if isinstance(name, str):
                    self.namesakes[kind, name].add(path_of(kind, instance.after, instance.stand_in))

    def _written_at(self, address: str) -> Written:
        if self._read_source is None:
            return Written()
        return self._read_source(self.source, address)

    def secrets(self) -> frozenset[str]:
        """The sensitive values read so far. A project that the plan shows anyway is no secret inside their paths."""
        shown = {paths.project(project) for project in self.shown_projects}
        secrets = set()
        for value in self.sensitive:
            project = paths.project_of(value) or ""
            if project in shown:
                secrets.add(value.removeprefix(project))
            else:
                secrets.add(value)
        return frozenset(secrets)

    def default_project(self, instance: ResourceChange) -> str | None:
        """The project of the instance's provider, if the plan shows it."""
        block = self.plan.configuration(instance) or {}
        provider_key = block.get("provider_config_key", "")
        if provider_key in self._projects_filled_in:
            return self._projects_filled_in[provider_key]
        provider = self.plan.providers.get(provider_key) or {}
        if "module_address" in provider:
            return None
        expression = dig(provider, ("expressions", "project"))
        project = self.tracer.constant(expression, Site((), {}, None, {}))
        if isinstance(project, str):
            return project
        return None

    @cached_property
    def _projects_filled_in(self) -> dict[str, str]:
        """A new resource that names no project shows its provider's project, however that was set."""
        projects = {}
        for instance in self.plan.instances:
            if instance.type not in KINDS or not instance.created or not instance.after:
                continue
            block = self.plan.configuration(instance)
            project = instance.after.get("project")
            if block and "project" not in block.get("expressions", ()) and isinstance(project, str):
                projects[block.get("provider_config_key", "")] = project
        return projects


class Attributes:
    def __init__(self, index: PlanIndex, instance: ResourceChange, values: Values) -> None:
        self.index = index
        self.instance = instance
        self.values = values
        # Every resource of the model has these fields.
        self.origin: dict[str, Any] = {
            "address": instance.address,
            "source": index.source,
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
                self.index.sensitive.add(value)
            return value
        if isinstance(value, Unknown):
            return value
        raise TypeError(f"{steps[0]} is not text")

    def known_text(self, *steps: Step) -> str:
        """The text, which is empty if it is not set or not known."""
        value = self.text(*steps)
        if isinstance(value, Unknown):
            return ""
        return value

    def flag(self, name: str) -> bool | Unknown:
        value: bool | Unknown | None = self.typed(bool, name)
        if value is None:
            return False
        return value

    def number(self, *steps: Step) -> int | Unknown | None:
        """A whole number, or the seconds of a duration such as `600s`. It is None if it is not set."""
        value = self.values.get(*steps)
        if isinstance(value, Unknown):
            return value
        if not value:
            return None
        try:
            number = int(float(str(value).removesuffix("s")))
        except (ValueError, OverflowError):
            # Google will refuse it, so it cannot be judged.
            return UNKNOWN
        if self.values.is_sensitive(*steps):
            return SensitiveNumber(number)
        return number

    def is_unset(self, name: str) -> bool:
        return self.values.get(name) is UNKNOWN and self.index.resolver.is_unset(self.instance, name)

    def resolve(self, kind: str, *steps: Step) -> str | Unknown:
        """What an unknown attribute will be, as far as the configuration tells."""
        return self.index.resolver.resolve(self.instance, steps, kind)

    def unknown(self, name: str) -> Unknown:
        """An unknown attribute that is not traced. It equals only those that are computed in the same way."""
        site = self.index.tracer.site(self.instance)
        expression = site and dig(site.block, ("expressions", name))
        return Unknown(self.index.resolver.origin(self.instance, (name,), expression))

    @property
    def arguments(self) -> Collection[str] | None:
        block = self.index.plan.configuration(self.instance)
        if block is None:
            return None
        return tuple(block.get("expressions", ()))

    def own_path(self, kind: str) -> str:
        # Reading the name notes it if it is sensitive.
        if kind == "account":
            self.text("account_id")
        else:
            self.text("name")
        project = self.text("project")
        if isinstance(project, str) and not self.values.is_sensitive("project"):
            self.index.shown_projects.add(project)
        return path_of(kind, self.values, self.instance.stand_in)

    def reference(self, kind: str, *steps: Step) -> str | Unknown:
        """The path of the topic, subscription or account that an attribute names."""
        name = self.text(*steps)
        if isinstance(name, Unknown):
            return self.resolve(kind, *steps)
        if kind == "account":
            return name.rpartition("/")[2]
        if name.startswith("projects/"):
            return name
        project, slash, short_name = name.partition("/")
        if slash:
            return paths.resource(project, kind, short_name)
        return self._path_of_short_name(kind, name)

    def _path_of_short_name(self, kind: str, name: str) -> str | Unknown:
        project = self.known_text("project")
        if project:
            return paths.resource(project, kind, name)
        # A grant's id starts with its resource's path.
        project_path = paths.project_of(self.text("id"))
        if project_path:
            return paths.resource(paths.project_id_of(project_path), kind, name)

        default = self.index.default_project(self.instance)
        path = paths.resource(default or "-", kind, name)
        namesakes = self.index.namesakes.get((kind, name))
        if not namesakes or path in namesakes:
            return path
        if default and self.is_unset("project"):
            # A plan shows "${var.stage}-app" as var.stage alone, so a project that holds the value may be the default.
            projects = [paths.project_of(namesake) or namesake for namesake in namesakes]
            if not any(default in project for project in projects):
                return path
        if len(namesakes) == 1:
            return next(iter(namesakes))
        return Unknown(path, frozenset(namesakes))
