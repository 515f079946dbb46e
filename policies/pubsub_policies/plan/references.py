"""Follows an unknown attribute through the configuration to the resources that it is computed from.

The configuration lists each expression's references. It leaves out operators, locals and dynamic blocks, so a value
that passes through a local or a dynamic block is only known to come from something that its module can see.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..written import Written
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


def _differs_in_one_argument(block: dict[str, Any]) -> bool:
    """Whether a block is of IAM members, and only one of its arguments uses `each`."""
    if not str(block.get("type")).endswith("_iam_member"):
        return False
    return sum(map(uses_instance, block.get("expressions", {}).values())) == 1


def uses_instance(expression: Any) -> bool:
    """Whether an expression may differ between the instances of its block."""
    return any(reference[0] in ("each", "count") for reference in references(expression))


class Tracer:
    def __init__(self, plan: TerraformPlan, written_at: Callable[[str], Written]) -> None:
        """`written_at` gives the source text of the block at an address."""
        self._plan = plan
        self._written_at = written_at
        self._matchers: dict[int, KeyMatcher] = {}
        self._entries: dict[int, dict[InstanceKey, Source]] = {}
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

    def _written(self, site: Site) -> Written:
        if "address" not in site.block:
            return Written()
        calls = "".join(f"module.{name}." for name, _ in site.module)
        return self._written_at(calls + site.block["address"])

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
        if collection is None and len(steps) == 1:
            return self._written(site).entry_of(key).get(str(steps[0]))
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
            elif reference[0] == "var" or (reference[0] == "count" and self._written(site).indexes_by_count):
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
        if reference[1] != "value" or site.key is None:
            return
        entry = self._entries_written_out(site).get(site.key)
        if entry:
            yield entry
            return
        hints = [KeyHint(site.key)]
        if isinstance(site.key, str) and site.key.isdecimal():
            # A for_each over a block that has count turns its indexes into text.
            hints.append(KeyHint(int(site.key)))
        for source in self.sources(site.block.get("for_each_expression"), site, tuple(hints)):
            if reference[2:3] == ("dead_letter_policy",) and source.block.startswith("google_pubsub_subscription."):
                source = source._replace(attribute="dead_letter_policy")
            yield source

    def _entries_written_out(self, site: Site) -> dict[InstanceKey, Source]:
        """Pair keys with resources in `for_each = { a = x.a.id, b = x.b.id }`, where a plan shows only values."""
        if id(site.siblings) not in self._entries:
            self._entries[id(site.siblings)] = self._pair_entries(site)
        return self._entries[id(site.siblings)]

    def _pair_entries(self, site: Site) -> dict[InstanceKey, Source]:
        found = references(site.block.get("for_each_expression"))
        is_direct = all(str(reference[0]).startswith("google_") and len(reference) == 3 for reference in found)
        if not is_direct or len(set(found)) != len(site.siblings) or len({reference[0] for reference in found}) != 1:
            return {}
        by_name: dict[InstanceKey, Source] = {reference[1]: self._resource(reference, site, ()) for reference in found}
        if by_name.keys() == site.siblings.keys():
            return by_name
        if len(by_name) == len(site.siblings) and _differs_in_one_argument(site.block):
            # These grants are alike but for one value, so together they do the same whichever key has which value.
            return dict(zip(site.siblings, by_name.values(), strict=True))
        return {}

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
