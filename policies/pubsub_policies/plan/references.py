"""Follows an unknown attribute through the configuration to the resources that it is computed from.

The configuration lists each expression's references. It leaves out operators, locals and dynamic blocks, so what
passes through the last two is known only to come from something that the module can see.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .changes import InstanceKey, ModulePath, ResourceChange, Step, dig, steps_of
from .instances import TerraformPlan
from .keys import Hint, Keys

_NOT_RESOURCES = ("count", "path", "terraform", "tofu", "self")


class Site(NamedTuple):
    """Where an expression is: in an instance of a resource block or of a module call."""

    scope: ModulePath
    block: dict[str, Any]
    key: InstanceKey
    siblings: dict[InstanceKey, Any]


class Source(NamedTuple):
    """Instances that a value may come from. With no block, anything that `scope` can see."""

    scope: ModulePath
    block: str = ""
    # None for every instance.
    keys: tuple[InstanceKey, ...] | None = None
    attribute: Step | None = None
    # The references pass through a module call, and could not be narrowed to one of its instances.
    outputs: tuple[Step, ...] | None = None


def references(expression: Any) -> list[tuple[Step, ...]]:
    """Terraform lists each reference and then its prefixes. This keeps only the whole ones."""
    whole: list[tuple[Step, ...]] = []
    last: tuple[Step, ...] = ()
    for reference in expression.get("references", ()) if isinstance(expression, dict) else ():
        steps = steps_of(reference)
        if not (len(steps) < len(last) and last[: len(steps)] == steps):
            whole.append(steps)
        last = steps
    return whole


class Tracer:
    def __init__(self, plan: TerraformPlan) -> None:
        self._plan = plan
        self._keys: dict[int, Keys] = {}
        self._siblings: dict[tuple[int, tuple[Step, ...]], frozenset[Step]] = {}

    def site(self, instance: ResourceChange) -> Site | None:
        block = self._plan.configuration(instance)
        if block is None:
            return None
        return Site(instance.module_path, block, instance.key, self._plan.blocks[instance.module_path][instance.block])

    def _call_site(self, scope: ModulePath) -> Site:
        name, key = scope[-1]
        return Site(scope[:-1], self._plan.call(scope), key, self._plan.calls[scope[:-1]][name])

    def constant(self, expression: Any, site: Site) -> Any:
        """The value of a literal, or of a lone reference to a variable that leads to one. Otherwise None."""
        if not isinstance(expression, dict):
            return None
        found = references(expression)
        return self._value(found[0], site) if len(found) == 1 else expression.get("constant_value")

    def given(self, expression: Any, site: Site) -> Iterator[Any]:
        """The known values of the variables that an expression uses."""
        return (self._value(steps, site) for steps in references(expression))

    def _value(self, steps: tuple[Step, ...], site: Site) -> Any:
        if steps[:2] in (("each", "key"), ("count", "index")):
            return site.key
        if steps[:2] == ("each", "value") and site.key is not None:
            collection = self.constant(site.block.get("for_each_expression"), site)
            if isinstance(collection, list):
                return site.key if len(steps) == 2 else None
            return dig(collection, (site.key, *steps[2:]))
        if steps[0] != "var":
            return None
        if not site.scope:
            return dig(self._plan.variables, (steps[1], "value", *steps[2:]))
        caller = self._call_site(site.scope)
        given = dig(caller.block, ("expressions", steps[1]))
        default = dig(caller.block, ("module", "variables", steps[1], "default"))
        return dig(default if given is None else self.constant(given, caller), steps[2:])

    def _hints(self, found: list[tuple[Step, ...]], site: Site) -> Iterator[Hint]:
        for steps in found:
            value = self._value(steps, site)
            if type(value) not in (str, int):
                if steps[0] == "each" and site.key is not None:
                    yield Hint(site.key, loose=True)
            elif steps[0] == "var":
                yield Hint(value)
            else:
                name = (id(site.siblings), steps)
                if name not in self._siblings:
                    values = (self._value(steps, site._replace(key=key)) for key in site.siblings)
                    self._siblings[name] = frozenset(each for each in values if type(each) in (str, int))
                yield Hint(value, self._siblings[name])

    def _meant(self, group: dict[InstanceKey, Any], rest: tuple[Step, ...], hints: tuple[Hint, ...]) -> Any:
        """The keys that a reference picks from a block or a call (None for all), and the steps after the key."""
        if rest and rest[0] in group:
            return rest[:1], rest[1:]
        if len(group) < 2:
            return tuple(group), rest if None in group else rest[1:]
        if id(group) not in self._keys:
            self._keys[id(group)] = Keys(group)
        keys = self._keys[id(group)].meant(hints)
        return None if keys is None else tuple(keys), ()

    def sources(self, expression: Any, site: Site, hints: tuple[Hint, ...] = ()) -> Iterator[Source]:
        found = references(expression)
        hints = (*hints, *self._hints(found, site))
        for steps in found:
            head = steps[0]
            if head == "local":
                yield Source(site.scope)
            elif head == "var":
                if site.scope:
                    caller = self._call_site(site.scope)
                    given = dig(caller.block, ("expressions", steps[1]))
                    yield from self.sources(given, caller, (*hints, *map(Hint, steps[2:])))
            elif head == "each":
                if steps[1] == "value" and site.key is not None:
                    yield from self.sources(site.block.get("for_each_expression"), site, (Hint(site.key),))
            elif head == "module":
                calls = self._plan.calls[site.scope].get(str(steps[1]), {})
                keys, rest = self._meant(calls, steps[2:], hints)
                if not calls:
                    # A module without resources only passes on what it is given.
                    yield Source(site.scope)
                elif keys is None:
                    yield Source(site.scope, str(steps[1]), outputs=rest)
                for key in keys or ():
                    yield from self.outputs(calls[key], rest, hints)
            elif head not in _NOT_RESOURCES:
                size = 3 if head == "data" else 2
                block = ".".join(map(str, steps[:size]))
                keys, rest = self._meant(self._plan.blocks[site.scope].get(block, {}), steps[size:], hints)
                yield Source(site.scope, block, keys, rest[0] if rest else None)

    def outputs(self, scope: ModulePath, steps: tuple[Step, ...], hints: tuple[Hint, ...] = ()) -> Iterator[Source]:
        outputs = dig(self._plan.call(scope), ("module", "outputs")) or {}
        for name in steps[:1] or outputs:
            expression = dig(outputs, (name, "expression"))
            yield from self.sources(expression, Site(scope, {}, None, {}), (*hints, *map(Hint, steps[1:])))

    def visible(self, scope: ModulePath) -> Iterator[Source]:
        """A module's own resources, its children's outputs, and what it is given."""
        yield from (Source(scope, block) for block in self._plan.blocks[scope])
        yield from (Source(scope, name, outputs=()) for name in self._plan.calls[scope])
        if scope:
            caller = self._call_site(scope)
            for expression in caller.block.get("expressions", {}).values():
                yield from self.sources(expression, caller)
