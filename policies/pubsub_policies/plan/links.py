"""How each new subscription and grant names its parent."""

from collections.abc import Mapping

from ..model import Link, Subscription, Topic, Unknown
from .attributes import Attributes
from .changes import dig
from .resolve import path_of


def read_link(child: Attributes, kind: str, own: str | None, held: Mapping[str, Topic | Subscription]) -> Link | None:
    """`kind` is the parent's, and also the attribute that names it. `own` is the child's path, if it has one."""
    name = child.text(kind)
    if isinstance(name, Unknown):
        return _by_unknown_name(child, kind, own, held)
    target = child.reference(kind, kind)
    namesakes = {name} & held.keys() if "/" in name else child.lookup.named.get((kind, name), set())
    if isinstance(target, Unknown) or not namesakes:
        return None
    meant, may_be_id = _referred_to(child, kind)
    meant &= namesakes
    candidates = meant or namesakes
    parent = held[target if target in candidates else min(candidates)]
    # The `id` of a parent that is being made would not be known, and an `id` is never a short name.
    by_id = may_be_id and not parent.created and "/" in name
    path = own or parent.path
    return Link(path=path, setting=kind, target=target, parent=parent, traced=bool(meant), by_id=by_id, **child.origin)


def _by_unknown_name(
    child: Attributes, kind: str, own: str | None, held: Mapping[str, Topic | Subscription]
) -> Link | None:
    """Nearly always this is a new parent's `id`, which follows a replacement. But a name may have a random part."""
    block = child.lookup.plan.configuration(child.instance)
    written = dig(block, ("expressions", kind, "references")) or ()
    if not any(text.endswith(".name") for text in written) or _referred_to(child, kind)[1]:
        return None
    parent = held.get(str(child.reference(kind, kind)))
    if parent is None:
        return None
    path = own or parent.path
    return Link(path=path, setting=kind, target=parent.path, parent=parent, traced=True, by_id=False, **child.origin)


def _referred_to(child: Attributes, kind: str) -> tuple[set[str], bool]:
    """The paths of the resources that the expression refers to, and whether it may use an `id`."""
    plan, tracer = child.lookup.plan, child.lookup.resolver.tracer
    site = tracer.site(child.instance)
    if site is None:
        return set(), True
    paths, may_be_id = set(), False
    for source in tracer.sources(dig(site.block, ("expressions", kind)), site):
        if source.block.startswith(f"google_pubsub_{kind}."):
            group = plan.blocks[source.scope].get(source.block, {})
            instances = [group[key] for key in source.keys or ()]
            paths |= {path_of(kind, one.after, one.stand_in) for one in instances if one.after}
        # A local, a module's outputs or a whole object hide which attribute is used.
        may_be_id |= source.attribute in (None, "id", kind)
    return paths, may_be_id
