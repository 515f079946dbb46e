"""Reads how each new subscription and grant names its parent topic or subscription."""

from collections.abc import Mapping
from typing import NamedTuple

from ..model import Link, Subscription, Topic, Unknown
from .attributes import Attributes
from .changes import ResourceChange, dig
from .identities import path_of
from .references import uses_instance

Parents = Mapping[str, Topic | Subscription]
_DEAD_LETTERS = "dead_letter_policy"


class _Traced(NamedTuple):
    """What the configuration shows of the expression that names a parent."""

    # These are the resources and data sources that it refers to, by path.
    parents: dict[str, ResourceChange]
    may_be_id: bool = False
    # It repeats an attribute of a subscription or grant, so it is as safe as that one, which is judged itself.
    is_copy: bool = False
    varies: bool = False


def read_link(child: Attributes, kind: str, child_path: str | None, parents: Parents) -> Link | None:
    """`kind` is the parent's kind, and also the attribute that names it. A grant has no path of its own."""
    name = child.text(kind)
    if isinstance(name, Unknown):
        return _by_unknown_name(child, kind, child_path, parents)
    target = child.reference(kind, kind)
    if isinstance(target, Unknown):
        return None
    is_path = "/" in name
    if is_path:
        namesakes = {name} & parents.keys()
    else:
        namesakes = child.index.namesakes.get((kind, name), set())
    if not namesakes and not child.index.looks_up_streams:
        return None

    traced = _trace(child, kind)
    looked_up = _looked_up_parent(child, traced)
    if looked_up and not is_path and target not in traced.parents and not target.startswith("projects/-/"):
        return _link(child, kind, child_path, target, looked_up, traced)
    if not namesakes:
        return None
    candidates = (traced.parents.keys() & namesakes) or namesakes
    if target in candidates:
        parent = parents[target]
    else:
        parent = parents[min(candidates)]
    link = _link(child, kind, child_path, target, parent, traced)
    # The `id` of a parent that is being created would not be known, and an `id` is never a short name.
    link.by_id = traced.is_copy or (traced.may_be_id and is_path and not parent.created)
    return link


def _link(
    child: Attributes, kind: str, child_path: str | None, target: str, parent: Topic | Subscription, traced: _Traced
) -> Link:
    return Link(
        path=child_path or parent.path,
        setting=kind,
        target=target,
        parent=parent,
        traced=parent.path in traced.parents,
        by_id=False,
        varies=traced.varies,
        **child.origin,
    )


def _looked_up_parent(child: Attributes, traced: _Traced) -> Topic | None:
    """The parent that a data source gives. A link needs only a path and an address, so Topic serves both kinds."""
    for path, instance in traced.parents.items():
        if instance.type.startswith("data.") and path.startswith("projects/"):
            return Topic(path=path, address=instance.address, source=child.index.source)
    return None


def _by_unknown_name(child: Attributes, kind: str, child_path: str | None, parents: Parents) -> Link | None:
    """An unknown name is nearly always a new parent's `id`, which is safe. But a `name` may have a random part."""
    block = child.index.plan.configuration(child.instance)
    written = dig(block, ("expressions", kind, "references")) or ()
    if not any(reference.endswith(".name") for reference in written):
        return None
    traced = _trace(child, kind)
    parent = parents.get(str(child.reference(kind, kind)))
    if traced.may_be_id or parent is None:
        return None
    return _link(child, kind, child_path, parent.path, parent, traced)


def _trace(child: Attributes, kind: str) -> _Traced:
    index = child.index
    site = index.tracer.site(child.instance)
    if site is None:
        return _Traced({}, may_be_id=True, varies=child.instance.key is not None)
    expression = dig(site.block, ("expressions", kind))
    parents = {}
    may_be_id = is_copy = False
    for source in index.tracer.sources(expression, site):
        # A local, a module's outputs or a whole object hides which attribute is used.
        if source.attribute in (None, "id", kind):
            may_be_id = True
        if not source.block.removeprefix("data.").startswith(f"google_pubsub_{kind}."):
            is_copy |= source.block.startswith("google_pubsub_") and source.attribute in (None, kind, _DEAD_LETTERS)
        elif source.keys is not None:
            for instance in index.resolver.instances_of(source):
                if instance.after:
                    parents[path_of(kind, instance.after, instance.stand_in)] = instance
    return _Traced(parents, may_be_id, is_copy and not parents, uses_instance(expression))
