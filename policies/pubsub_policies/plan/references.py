"""Follows an unknown attribute through the configuration to the resources that it is computed from.

The configuration lists each expression's references. It leaves out operators, locals and dynamic blocks, so a value
that passes through a local or a dynamic block is only known to come from something that its module can see.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .changes import InstanceKey, ModulePath, ResourceChange, Step, dig, steps_of
from .instances import TerraformPlan
from .keys import KeyHint, KeyMatcher

Reference = tuple[Step, ...]
Hints = tuple[KeyHint, ...]

_NOT_RESOURCES = ("count", "path", "terraform", "tofu", "self")


class Site(NamedTuple):
    """The place of an expression, which is an instance of a resource block or of a module call."""

    module: ModulePath
    block: dict[str, Any]
    key: InstanceKey
    siblings: dict[InstanceKey, Any]


class Source(NamedTuple):
    """The instances that a value may come from. With no block, that is anything that the module can see."""

    module: ModulePath
    block: str = ""
    # None stands for every instance of the block.
    keys: tuple[InstanceKey, ...] | None = None
    attribute: Step | None = None
    # This is set where the block is a module call, and the reference could not be narrowed to one of its instances.
    outputs: Reference | None = None


def references(expression: Any) -> list[Reference]:
    """An expression's references. Terraform follows each with its prefixes, which are left out here."""
    if not isinstance(expression, dict):
        return []
    whole: list[Reference] = []
    previous: Reference = ()
    for text in expression.get("references", ()):
        steps = steps_of(text)
        is_prefix = len(steps) < len(previous) and previous[: len(steps)] == steps
        if not is_prefix:
            whole.append(steps)
        previous = steps
    return whole


class Tracer:
    def __init__(self, plan: TerraformPlan) -> None:
        self._plan = plan
        self._matchers: dict[int, KeyMatcher] = {}
        self._values_by_block: dict[tuple[int, Reference], frozenset[Step]] = {}

    def site(self, instance: ResourceChange) -> Site | None:
        block = self._plan.configuration(instance)
        if block is None:
            return None
        siblings = self._plan.blocks[instance.module_path][instance.block]
        return Site(instance.module_path, block, instance.key, siblings)

    def _call_site(self, module: ModulePath) -> Site:
        parent = module[:-1]
        name, key = module[-1]
        return Site(parent, self._plan.call(module), key, self._plan.calls[parent][name])

    def constant(self, expression: Any, site: Site) -> Any:
        """The value of a literal, or of a lone reference to a variable that leads to one. Otherwise it is None."""
        if not isinstance(expression, dict):
            return None
        found = references(expression)
        if len(found) == 1:
            return self._value(found[0], site)
        return expression.get("constant_value")

    def known_values(self, expression: Any, site: Site) -> list[Any]:
        """The values of the variables that an expression uses, as far as the plan shows them."""
        return [self._value(reference, site) for reference in references(expression)]

    def _value(self, reference: Reference, site: Site) -> Any:
        if reference[:2] in (("each", "key"), ("count", "index")):
            return site.key
        if reference[:2] == ("each", "value") and site.key is not None:
            return self._each_value(site.key, reference[2:], site)
        if reference[0] == "var":
            return self._variable(reference[1], reference[2:], site)
        return None

    def _each_value(self, key: Step, steps: Reference, site: Site) -> Any:
        collection = self.constant(site.block.get("for_each_expression"), site)
        if not isinstance(collection, list):
            return dig(collection, (key, *steps))
        # The plan shows a set as a list, and each of a set's values is its own key.
        if steps:
            return None
        return key

    def _variable(self, name: Step, steps: Reference, site: Site) -> Any:
        if not site.module:
            return dig(self._plan.variables, (name, "value", *steps))
        caller = self._call_site(site.module)
        argument = dig(caller.block, ("expressions", name))
        if argument is None:
            return dig(caller.block, ("module", "variables", name, "default", *steps))
        return dig(self.constant(argument, caller), steps)

    def _hints(self, found: list[Reference], site: Site) -> Iterator[KeyHint]:
        for reference in found:
            value = self._value(reference, site)
            if type(value) not in (str, int):
                if reference[0] == "each" and site.key is not None:
                    yield KeyHint(site.key, loose=True)
            elif reference[0] == "var":
                yield KeyHint(value)
            else:
                yield KeyHint(value, self._values_across_block(reference, site))

    def _values_across_block(self, reference: Reference, site: Site) -> frozenset[Step]:
        cache_key = id(site.siblings), reference
        if cache_key not in self._values_by_block:
            values = [self._value(reference, site._replace(key=key)) for key in site.siblings]
            self._values_by_block[cache_key] = frozenset(value for value in values if type(value) in (str, int))
        return self._values_by_block[cache_key]

    def _pick(
        self, instances: dict[InstanceKey, Any], steps: Reference, hints: Hints
    ) -> tuple[tuple[InstanceKey, ...] | None, Reference]:
        """The keys that a reference picks from a block or a call (None for all), and the steps after the key."""
        if steps and steps[0] in instances:
            return steps[:1], steps[1:]
        if None in instances:
            return (None,), steps
        if len(instances) < 2:
            return tuple(instances), steps[1:]
        if id(instances) not in self._matchers:
            self._matchers[id(instances)] = KeyMatcher(instances)
        keys = self._matchers[id(instances)].match(hints)
        if keys is None:
            return None, ()
        return tuple(keys), ()

    def sources(self, expression: Any, site: Site, hints: Hints = ()) -> Iterator[Source]:
        found = references(expression)
        hints = (*hints, *self._hints(found, site))
        for reference in found:
            head = reference[0]
            if head == "local":
                yield Source(site.module)
            elif head == "var":
                yield from self._through_variable(reference, site, hints)
            elif head == "each":
                yield from self._through_for_each(reference, site)
            elif head == "module":
                yield from self._through_module(reference, site, hints)
            elif head not in _NOT_RESOURCES:
                yield self._resource(reference, site, hints)

    def _through_variable(self, reference: Reference, site: Site, hints: Hints) -> Iterator[Source]:
        if not site.module:
            return
        caller = self._call_site(site.module)
        argument = dig(caller.block, ("expressions", reference[1]))
        yield from self.sources(argument, caller, (*hints, *map(KeyHint, reference[2:])))

    def _through_for_each(self, reference: Reference, site: Site) -> Iterator[Source]:
        if reference[1] == "value" and site.key is not None:
            yield from self.sources(site.block.get("for_each_expression"), site, (KeyHint(site.key),))

    def _through_module(self, reference: Reference, site: Site, hints: Hints) -> Iterator[Source]:
        name = str(reference[1])
        calls = self._plan.calls[site.module].get(name)
        if not calls:
            # A module without resources only passes on what it is given.
            yield Source(site.module)
            return
        keys, output = self._pick(calls, reference[2:], hints)
        if keys is None:
            yield Source(site.module, name, outputs=output)
            return
        for key in keys:
            yield from self.outputs(calls[key], output, hints)

    def _resource(self, reference: Reference, site: Site, hints: Hints) -> Source:
        length = 2
        if reference[0] == "data":
            length = 3
        block = ".".join(map(str, reference[:length]))
        instances = self._plan.blocks[site.module].get(block, {})
        keys, steps = self._pick(instances, reference[length:], hints)
        if steps:
            return Source(site.module, block, keys, steps[0])
        return Source(site.module, block, keys)

    def outputs(self, module: ModulePath, steps: Reference, hints: Hints = ()) -> Iterator[Source]:
        """The sources of the output that `steps` starts with, or of every output if there are no steps."""
        outputs = dig(self._plan.call(module), ("module", "outputs")) or {}
        hints = (*hints, *map(KeyHint, steps[1:]))
        for name in steps[:1] or outputs:
            expression = dig(outputs, (name, "expression"))
            yield from self.sources(expression, Site(module, {}, None, {}), hints)

    def visible(self, module: ModulePath) -> Iterator[Source]:
        """A module can see its own resources, its children's outputs and its arguments."""
        for block in self._plan.blocks[module]:
            yield Source(module, block)
        for name in self._plan.calls[module]:
            yield Source(module, name, outputs=())
        if module:
            caller = self._call_site(module)
            for argument in caller.block.get("expressions", {}).values():
                yield from self.sources(argument, caller)
