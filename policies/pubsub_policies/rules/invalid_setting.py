from collections.abc import Iterator

from ..context import Context
from ..model import Grant, Refusal, Subscription, Topic
from ..rule import Verdict, rule


def _refusals(context: Context) -> Iterator[Refusal]:
    """Each plan's own refusals, and one for each name that is already taken, in that plan or in another."""
    estate = context.estate
    for refusal in estate.refusals:
        if refusal.grant is None or _is_near_a_stream(refusal.grant, context):
            yield refusal
    first: dict[str, Topic | Subscription] = {}
    resources: list[Topic | Subscription] = [*estate.topics, *estate.subscriptions]
    for resource in sorted(resources, key=lambda resource: resource.created):
        owner = first.setdefault(resource.path, resource)
        if owner is resource or not resource.created:
            continue
        place = owner.address
        if owner.source != resource.source:
            place += f" in {owner.source}"
        yield Refusal(
            path=resource.path,
            address=resource.address,
            source=resource.source,
            setting="name",
            problem=f"{place} has the same name",
            fix="Rename one of them.",
        )


def _is_near_a_stream(grant: Grant, context: Context) -> bool:
    """A misspelt role or member hides what the grant was for, so any grant in a plan with Pub/Sub counts."""
    return context.has_pubsub or context.is_for_pubsub(grant)


@rule(
    "invalid-setting",
    "CKV_CDC_24",
    over=_refusals,
    fix="Correct the value that the finding names.",
    plan_only=True,
)
def invalid_setting(refusal: Refusal, context: Context) -> Verdict:
    """Google will refuse a value: a name, label, duration, count, filter, endpoint, path, role, member or blank.

    Terraform plans it, and the apply stops halfway. In a replacement, the old resource is deleted by then.
    The rule also holds an export to its table's columns, and an alert on Pub/Sub to Monitoring's filter syntax.
    It warns of an ack deadline under a Cloud Storage export's `max_duration`, which Google may raise instead.
    """
    if not refusal.certain:
        message = f"Google will refuse it, or override it after every apply: {refusal.problem}"
        return Verdict("warn", message, refusal.fix, setting=refusal.setting)
    outcome = "Google will refuse it"
    if refusal.after_deletion:
        outcome = "the apply would delete it and fail to create it again"
    return Verdict("fail", f"{outcome}: {refusal.problem}", refusal.fix, setting=refusal.setting)
