"""Finds the values in a plan that Google will refuse at the apply."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import limits
from ..iam import AGENT, ROLES, agent_number, is_pubsub_role
from ..model import DELETED_SCHEMA, Grant, Refusal, Subscription, Topic
from ..units import DAY, format_duration
from .attributes import Attributes
from .changes import Step

_OTHER_BASIC_ROLES = ("roles/browser", "roles/admin", "roles/writer", "roles/reader")


class Problem(NamedTuple):
    setting: str
    problem: str
    fix: str
    certain: bool = True


def refusals(attributes: Attributes, kind: str, path: str) -> Iterator[Refusal]:
    """Of a topic, subscription or schema that the plan creates or updates."""
    instance = attributes.instance
    checks = (check for setting, own in _CHECKS[kind].items() if attributes.values.known.get(setting) for check in own)
    problems = [problem for check in checks for problem in check(attributes)]
    if instance.actions == ["create", "delete"] and instance.before and not _renamed(attributes):
        fix = "Remove create_before_destroy, here and from whatever depends on it, or give the new one another name."
        problems.append(Problem("name", "create_before_destroy makes it while the old one still has its name", fix))
    deleted = instance.actions == ["delete", "create"]
    for problem in problems:
        yield Refusal(path=path, after_deletion=deleted, **problem._asdict(), **attributes.origin)


def _renamed(attributes: Attributes) -> bool:
    return bool({"name", "project"}.intersection(attributes.instance.forced_by))


def lacking_schemas(subscriptions: list[tuple[Attributes, Subscription]], topics: list[Topic]) -> Iterator[Refusal]:
    """Exports that ask for the schema of a topic that has none."""
    untyped = {topic.path for topic in topics if topic.schema is None}
    problem = "use_topic_schema is set, and the topic has no schema"
    fix = "Give the topic a schema, or set use_table_schema instead."
    for attributes, each in subscriptions:
        exports = each.touched and each.delivery == "bigquery" and each.topic in untyped
        if exports and attributes.values.get("bigquery_config", 0, "use_topic_schema") is True:
            yield Refusal(path=each.path, setting="bigquery_config", problem=problem, fix=fix, **attributes.origin)


def grant_refusals(attributes: Attributes, grant: Grant) -> Iterator[Refusal]:
    for problem in _grant_problems(grant):
        yield Refusal(path=grant.path, **problem._asdict(), **attributes.origin)


def _grant_problems(grant: Grant) -> Iterator[Problem]:
    role, member = grant.role, str(grant.member)
    if grant.level == "subscription" and role == "roles/pubsub.publisher":
        yield Problem("role", f"{role} cannot be granted on a subscription", "Grant it on the topic.")
    elif grant.level in ("topic", "subscription", "project") and isinstance(role, str) and not _may_exist(role):
        yield Problem("role", f"there is no role {role}", "Use one such as roles/pubsub.publisher.")
    if re.fullmatch(r"(user|group):.*\.gserviceaccount\.com", member):
        yield Problem("member", f"{member} is a service account", "Start it with serviceAccount: instead.")
    if re.fullmatch(r"(serviceAccount|user|group):([\w-]+|serviceAccount:.*|projects/.*)", member):
        yield Problem("member", f"{member} does not name an email", "For an account, use its .member as it is.")
    if member.endswith("@gcp-sa-pubsub.iam.gserviceaccount.com") and not _is_agent(member):
        fix = f"The agent is {AGENT}. Use the project's number, not its id."
        yield Problem("member", f"{member} does not exist", fix)


def _may_exist(role: str) -> bool:
    if role in ROLES or role in ("roles/pubsub.serviceAgent", *_OTHER_BASIC_ROLES):
        return True
    if role.startswith("roles/"):
        return "." in role and not is_pubsub_role(role)
    # A custom role's path, or the address that stands in for one.
    return "/roles/" in role or "_iam_custom_role." in role


def _is_agent(member: str) -> bool:
    number = agent_number(member) or ""
    return number.isdigit() or number == "PROJECT_NUMBER" or member.startswith("deleted:")


def _text(attributes: Attributes, *steps: Step) -> str:
    """Empty where it is not set, or not known."""
    value = attributes.text(*steps)
    return value if isinstance(value, str) else ""


def _name(attributes: Attributes) -> Iterator[Problem]:
    name = _text(attributes, "name")
    if name and not limits.is_name(name.rpartition("/")[2] if name.startswith("projects/") else name):
        yield Problem("name", f'"{name}" is not a Pub/Sub name', f"Use {limits.NAME_RULE}.")


def _labels(attributes: Attributes) -> Iterator[Problem]:
    labels = attributes.values.known.get("labels") or {}
    if len(labels) > limits.MOST_LABELS:
        yield Problem("labels", f"it has {len(labels)} labels", f"Keep {limits.MOST_LABELS} at most.")
    for key in labels:
        shown = "(sensitive)" if attributes.values.is_sensitive("labels") else key
        if not limits.is_label_key(key):
            yield Problem("labels", f'"{shown}" is not a label key', f"Use {limits.LABEL_KEY_RULE}.")
        elif not limits.is_label_value(value := _text(attributes, "labels", key)):
            yield Problem("labels", f'"{value}" is not a label value', f"Use {limits.LABEL_VALUE_RULE}.")


Check = Callable[[Attributes], Iterator[Problem]]


def _within(allowed: limits.Bounds, *steps: Step, times: bool = True) -> Check:
    def check(attributes: Attributes) -> Iterator[Problem]:
        value = attributes.seconds(*steps)
        if isinstance(value, int) and not allowed.holds(value):
            show: Callable[[int], str] = format_duration if times else str
            shown = "(sensitive)" if attributes.values.is_sensitive(*steps) else show(value)
            fix = f"Use {show(allowed.least)} to {show(allowed.most)}."
            yield Problem(str(steps[0]), f"{steps[-1]} is {shown}", fix)

    return check


def _shaped(pattern: str, fix: str, *steps: Step) -> Check:
    def check(attributes: Attributes) -> Iterator[Problem]:
        text = _text(attributes, *steps)
        if text not in ("", DELETED_SCHEMA) and not re.fullmatch(pattern, text):
            yield Problem(str(steps[0]), f'{steps[-1]} is "{text}"', fix)

    return check


def _duration(*steps: Step) -> Check:
    return _shaped(r"\d+(\.\d{1,9})?s", 'Write it in seconds, such as "86400s".', *steps)


def _full_path(collection: str, *steps: Step) -> Check:
    fix = f"Use the resource's .id, which is projects/PROJECT/{collection}/NAME, in place of its .name."
    return _shaped(f"projects/[^/]+/{collection}/[^/]+", fix, *steps)


def _account(*steps: Step) -> Check:
    return _shaped("[^:/@]+@[^/@]+", "Use the account's .email.", *steps, "service_account_email")


def _storage_regions(attributes: Attributes) -> Iterator[Problem]:
    steps = "message_storage_policy", 0, "allowed_persistence_regions"
    regions = attributes.values.get(*steps)
    if regions == []:
        yield Problem(steps[0], "it allows no region", "List a region, or remove the block.")
    for index in range(len(regions) if isinstance(regions, list) else 0):
        if (region := _text(attributes, *steps, index)) and not re.fullmatch(r"[a-z]+-[a-z]+\d+", region):
            yield Problem(steps[0], f'"{region}" is not a region', "Name regions such as europe-west1.")


def _filter(attributes: Attributes) -> Iterator[Problem]:
    from .. import filters

    try:
        filters.parse(_text(attributes, "filter"))
    except ValueError as error:
        cause = "" if attributes.values.is_sensitive("filter") else f": {error}"
        yield Problem("filter", f"the filter is not valid{cause}", "Correct the filter.")


def _expiry(attributes: Attributes) -> Iterator[Problem]:
    ttl, retention = attributes.seconds("expiration_policy", 0, "ttl"), attributes.seconds("message_retention_duration")
    if not isinstance(ttl, int):
        return
    retention = 7 * DAY if retention is None else retention
    never = 'or ttl = "" for never'
    if ttl < limits.LEAST_EXPIRY:
        yield Problem("expiration_policy", f"ttl is {format_duration(ttl)}", f'Use "86400s" or more, {never}.')
    elif isinstance(retention, int) and ttl < retention:
        problem = f"ttl is {format_duration(ttl)}, shorter than the retention of {format_duration(retention)}"
        yield Problem("expiration_policy", problem, f"Use a longer ttl, {never}.")


def _backoff(attributes: Attributes) -> Iterator[Problem]:
    low, high = (attributes.seconds("retry_policy", 0, name) for name in ("minimum_backoff", "maximum_backoff"))
    if isinstance(low, int) and isinstance(high, int) and low > high:
        problem = f"minimum_backoff {format_duration(low)} is over maximum_backoff {format_duration(high)}"
        yield Problem("retry_policy", problem, "Lower it.")


def _endpoint(attributes: Attributes) -> Iterator[Problem]:
    # The address may hold a token, so it is never shown, and its words need no masking.
    url = attributes.typed(str, "push_config", 0, "push_endpoint")
    if isinstance(url, str) and url and not limits.is_push_endpoint(url):
        yield Problem("push_config", "push_endpoint is not an HTTPS address", "Start it with https://.")


def _files(attributes: Attributes) -> Iterator[Problem]:
    most = attributes.seconds("cloud_storage_config", 0, "max_messages")
    if isinstance(most, int) and most < limits.LEAST_FILE_MESSAGES:
        yield Problem("cloud_storage_config", "max_messages is too low", f"Use {limits.LEAST_FILE_MESSAGES} or more.")
    if _text(attributes, "cloud_storage_config", 0, "filename_suffix").endswith("/"):
        yield Problem("cloud_storage_config", "filename_suffix ends in /", "Remove that.")


def _file_duration(attributes: Attributes) -> Iterator[Problem]:
    deadline = attributes.seconds("ack_deadline_seconds")
    duration = attributes.seconds("cloud_storage_config", 0, "max_duration")
    if isinstance(deadline, int) and isinstance(duration, int) and deadline < duration:
        problem = f"the ack deadline is {format_duration(deadline)}, under max_duration {format_duration(duration)}"
        yield Problem("ack_deadline_seconds", problem, "Raise it to max_duration, or leave it out.", certain=False)


_RETENTION = _duration("message_retention_duration"), _within(limits.RETENTION, "message_retention_duration")
_COMMON: dict[str, tuple[Check, ...]] = {
    "name": (_name,),
    "labels": (_labels,),
    "message_retention_duration": _RETENTION,
}
# By kind of resource, the checks of each setting that is set.
_CHECKS: dict[str, dict[str, tuple[Check, ...]]] = {
    "schema": {"name": (_name,)},
    "topic": {
        **_COMMON,
        "kms_key_name": (_shaped(limits.KMS_KEY, f"Use {limits.KMS_KEY_RULE}.", "kms_key_name"),),
        "message_storage_policy": (_storage_regions,),
        "schema_settings": (_full_path("schemas", "schema_settings", 0, "schema"),),
    },
    "subscription": {
        **_COMMON,
        "ack_deadline_seconds": (_within(limits.ACK_DEADLINE, "ack_deadline_seconds"),),
        "filter": (_filter,),
        "push_config": (_endpoint, _account("push_config", 0, "oidc_token", 0)),
        "bigquery_config": (
            _shaped(r"[^/]+[.:]\w+\.[^./]+", "Write it as PROJECT.DATASET.TABLE.", "bigquery_config", 0, "table"),
            _account("bigquery_config", 0),
        ),
        "expiration_policy": (_duration("expiration_policy", 0, "ttl"), _expiry),
        "dead_letter_policy": (
            _full_path("topics", "dead_letter_policy", 0, "dead_letter_topic"),
            _within(limits.DELIVERY_ATTEMPTS, "dead_letter_policy", 0, "max_delivery_attempts", times=False),
        ),
        "retry_policy": (
            _duration("retry_policy", 0, "minimum_backoff"),
            _duration("retry_policy", 0, "maximum_backoff"),
            _within(limits.BACKOFF, "retry_policy", 0, "minimum_backoff"),
            _within(limits.BACKOFF, "retry_policy", 0, "maximum_backoff"),
            _backoff,
        ),
        "cloud_storage_config": (
            _shaped(limits.BUCKET, "Use the bucket's .name, without gs://.", "cloud_storage_config", 0, "bucket"),
            _account("cloud_storage_config", 0),
            _files,
            _file_duration,
            _within(limits.FILE_SECONDS, "cloud_storage_config", 0, "max_duration"),
            _within(limits.FILE_BYTES, "cloud_storage_config", 0, "max_bytes", times=False),
        ),
    },
}
