"""Reads how each new subscription and grant names its parent topic or subscription."""

from collections.abc import Mapping

from ..model import Link, Subscription, Topic, Unknown
from .attributes import Attributes
from .changes import dig
from .identities import path_of

Parents = Mapping[str, Topic | Subscription]


def read_link(child: Attributes, kind: str, child_path: str | None, parents: Parents) -> Link | None:
    """`kind` is the parent's kind, and also the attribute that names it. A grant has no path of its own."""
    name = child.text(kind)
    if isinstance(name, Unknown):
        return _by_unknown_name(child, kind, child_path, parents)
    target = child.reference(kind, kind)
    is_path = "/" in name
    if is_path:
        namesakes = {name} & parents.keys()
    else:
        namesakes = child.index.namesakes.get((kind, name), set())
    if isinstance(target, Unknown) or not namesakes:
        return None

    referred_to, may_be_id = _referred_to(child, kind)
    referred_to &= namesakes
    candidates = referred_to or namesakes
    if target in candidates:
        parent = parents[target]
    else:
        parent = parents[min(candidates)]
    return Link(
        path=child_path or parent.path,
        setting=kind,
        target=target,
        parent=parent,
        traced=bool(referred_to),
        # The `id` of a parent that is being created would not be known, and an `id` is never a short name.
        by_id=may_be_id and is_path and not parent.created,
        **child.origin,
    )


def _by_unknown_name(child: Attributes, kind: str, child_path: str | None, parents: Parents) -> Link | None:
    """An unknown name is nearly always a new parent's `id`, which is safe. But a `name` may have a random part."""
    block = child.index.plan.configuration(child.instance)
    written = dig(block, ("expressions", kind, "references")) or ()
    if not any(reference.endswith(".name") for reference in written):
        return None
    _, may_be_id = _referred_to(child, kind)
    parent = parents.get(str(child.reference(kind, kind)))
    if may_be_id or parent is None:
        return None
    path = child_path or parent.path
    return Link(path=path, setting=kind, target=parent.path, parent=parent, traced=True, by_id=False, **child.origin)


def _referred_to(child: Attributes, kind: str) -> tuple[set[str], bool]:
    """The paths of the resources that the expression refers to, and whether it may use an `id`."""
    index = child.index
    site = index.tracer.site(child.instance)
    if site is None:
        return set(), True
    paths = set()
    may_be_id = False
    for source in index.tracer.sources(dig(site.block, ("expressions", kind)), site):
        # A local, a module's outputs or a whole object hides which attribute is used.
        if source.attribute in (None, "id", kind):
            may_be_id = True
        if source.keys is None or not source.block.startswith(f"google_pubsub_{kind}."):
            continue
        for instance in index.resolver.instances_of(source):
            if instance.after:
                paths.add(path_of(kind, instance.after, instance.stand_in))
    return paths, may_be_id
