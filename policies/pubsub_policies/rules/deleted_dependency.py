from collections.abc import Iterator

from ..context import Context
from ..iam import identity
from ..model import DELETED_SCHEMA, Grant, Topic
from ..rule import Verdict, rule


def _subjects(context: Context) -> Iterator[Topic | Grant]:
    yield from (topic for topic in context.estate.topics if topic.schema == DELETED_SCHEMA)
    for grant in context.estate.grants:
        member = str(grant.member)
        if member.startswith("deleted:") and context.is_for_pubsub(grant) and context.is_judged(_former_member(member)):
            yield grant


def _former_member(member: str) -> str:
    """Who `deleted:serviceAccount:EMAIL?uid=ID` was."""
    return member.removeprefix("deleted:").partition("?uid=")[0]


@rule(
    "deleted-dependency",
    "CKV_CDC_23",
    over=_subjects,
    fix="Give the topic a schema that exists, or none. A new schema of the old name is not picked up by itself.",
)
def deleted_dependency(subject: Topic | Grant, context: Context) -> Verdict:
    """A topic's schema is `_deleted-schema_`, or a service account with a grant is `deleted:`. Warns of other members.

    Such a topic refuses every publish. Such a grant does nothing, even for a new account of the same name.
    """
    if isinstance(subject, Topic):
        return Verdict("fail", "its schema was deleted, so it refuses every publish", setting="schema_settings")
    member = _former_member(str(subject.member))
    message = f"{member} has {subject.role}, but was deleted"
    others = context.estate.grants_on[subject.path]
    regranted = any((identity(grant.member), grant.role) == (identity(member), subject.role) for grant in others)
    if regranted or not member.startswith("serviceAccount:"):
        return Verdict("warn", message, "Remove the grant.")
    fix = "Undelete the account within 30 days, or grant the role to its successor. Otherwise remove the grant."
    return Verdict("fail", f"{message}, so whatever ran as it has no access", fix)
