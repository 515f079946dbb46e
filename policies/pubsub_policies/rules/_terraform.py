"""The Terraform that several rules offer, as expressions that are right for every instance of a block."""

import re
import shlex

from .. import hcl
from ..additions import LOOKUP, SUBJECT, Addition, DataLookup
from ..context import Context
from ..iam import Name, identity, service_agent
from ..model import Grant, Level, Link, Resource, Subscription, Topic
from ..names import without_keys
from ..paths import project_id_of, project_of
from ..rule import Verdict

HAS_DEAD_LETTERS = f"length({SUBJECT}.dead_letter_policy) > 0"
_STATIC_REFERENCE = r"(var|local)(\.[\w-]+)+"
_INSTANCE_NAME = r"(data\.)?google_pubsub_\w+\.[\w-]+(\[.+\])?\.name"


def id_of(context: Context, path: Name, subject: Resource) -> str | None:
    """The expression for the id of a topic or subscription, if the subject's module can refer to it directly."""
    parent = context.estate.by_path.get(str(path))
    if parent is None or not hcl.in_one_module(parent, subject):
        return None
    # One key would not suit the other instances of the subject, or the other callers of its module.
    if hcl.key_of(parent.address) and (hcl.key_of(subject.address) or hcl.module(subject.address)):
        return None
    return f"{hcl.local(parent.address)}.id"


def dead_letter_topic_of(subscription: Subscription, context: Context) -> str:
    """The expression for the id of a subscription's dead-letter topic."""
    topic, *others = context.dead_letter_topics(subscription)
    direct = id_of(context, topic, subscription)
    if direct and not others:
        return direct
    return f"{SUBJECT}.dead_letter_policy[0].dead_letter_topic"


def name_for(subject: Resource, role: str) -> str:
    """The name of a grant that goes beside a resource."""
    block_name = hcl.local_block(subject.address).rpartition(".")[2]
    return f"{block_name}_{role.rpartition('.')[2]}"


def pubsub_grant(
    level: str, path: Name, target: str, role: str, member: Name, member_expression: str, subject: Resource
) -> Addition:
    return Addition(
        type=f"google_pubsub_{level}_iam_member",
        name=name_for(subject, role),
        arguments={level: target, "role": hcl.quoted(role), "member": member_expression},
        effect=(path, role, identity(member)),
    )


def known_project_id(resource: Topic | Subscription) -> str:
    """The id of the resource's project. It is empty if the resource's path is not known yet."""
    if project_of(resource.path) is None:
        return ""
    return project_id_of(resource.path)


def agent_expression(
    context: Context, subject: Resource, project: str, domain: str = "gcp-sa-pubsub", in_root: bool = False
) -> tuple[str, DataLookup | None]:
    """The expression for a project's service agent, and the data source that it needs if the module has none."""
    module = ""
    if not in_root:
        module = hcl.module(subject.address)
    existing = context.estate.project_lookups.get((subject.source, module, project))
    if existing:
        return _agent_with_number(domain, existing), None

    arguments = {}
    written = context.written(subject).arguments.get("project", "")
    in_own_module = module == hcl.module(subject.address)
    uses_default = subject.arguments is not None and "project" not in subject.arguments
    if in_own_module and re.fullmatch(_STATIC_REFERENCE, written):
        arguments["project_id"] = written
    elif project and not (in_own_module and uses_default):
        arguments["project_id"] = hcl.quoted(project)
    return _agent_with_number(domain, LOOKUP), DataLookup("google_project", arguments)


def _agent_with_number(domain: str, data_source: str) -> str:
    number = f"${{{data_source}.number}}"
    return f'"{service_agent(domain, number)}"'


def with_addition(verdict: Verdict, context: Context, level: Level, path: Name, addition: Addition | None) -> Verdict:
    """Offer a missing grant. If the plan deletes that grant, a new one would race with the deletion."""
    for taken in context.revoked.on(level, path):
        if taken.role == verdict.role and identity(taken.member) == identity(verdict.member):
            return verdict._replace(fix=keep(taken))
    return verdict._replace(addition=addition)


def keep(taken: Grant) -> str:
    return f"Keep the grant of {taken.role} in {taken.address}."


def with_move(verdict: Verdict, context: Context, old: Resource, new_address: str) -> Verdict:
    """If the same resource comes back at another address, nothing had to be deleted."""
    if new_address in ("", old.address):
        return verdict
    if not context.estate.replaced.isdisjoint([(old.source, old.address), (old.source, new_address)]):
        # Terraform cannot move a resource from or to an address that stays in use.
        fix = f"It only moves to {new_address}. Use for_each with keys that stay, and a moved block for each instance."
        return verdict._replace(fix=fix)
    fix = "To keep it, add this moved block to the root module."
    return verdict._replace(fix=fix, hcl=hcl.moved(old.address, new_address))


def with_forgetting(verdict: Verdict, context: Context, old: Resource) -> Verdict:
    """Advise dropping a resource from the state, which leaves it as it is in Google Cloud."""
    advice = "Make Terraform forget it and not delete it:"
    if (old.source, without_keys(old.address)) in context.estate.blocks:
        # A removed block cannot name one instance of a block that stays.
        return verdict._replace(fix=f"{advice} `terraform state rm {shlex.quote(old.address)}`.")
    return verdict._replace(fix=f"{advice} add this removed block to the root module.", hcl=hcl.removed(old.address))


def reference_by_id(link: Link, context: Context) -> str:
    """The edit that makes every instance of a block refer to its parent by id. It is empty if none is known."""
    if not hcl.in_one_module(link.parent, link):
        return ""
    arguments = context.written(link).arguments
    written = arguments.get(link.setting, "")
    for_each = arguments.get("for_each", "")
    parent = hcl.local(link.parent.address)
    parent_block = hcl.local_block(link.parent.address)

    if re.fullmatch(_INSTANCE_NAME, written) or (written == "each.value.name" and for_each == parent_block):
        return f"Set `{link.setting} = {written.removesuffix('.name')}.id`."
    if written == "each.value" and re.search(rf"[=:]\s*{re.escape(parent)}\.name\b", for_each):
        return f"In for_each, change `{parent}.name` to `{parent}.id`."
    # The other callers of a module may mean another resource, unless the expression names this one.
    if hcl.module(link.address) and (parent != parent_block or not link.traced):
        return ""
    if not link.varies:
        return f"Set `{link.setting} = {parent}.id`."
    if context.parent_blocks_by_key.get((link.source, hcl.block_of(link.address))) != {parent_block}:
        return ""
    if hcl.key_of(link.address).isdigit():
        return f"Set `{link.setting} = {parent_block}[count.index].id`."
    return f"Set `{link.setting} = {parent_block}[each.key].id`."
