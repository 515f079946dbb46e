"""Finds the values in a plan that Google will refuse at the apply."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import limits
from ..iam import AGENT, agent_number
from ..model import DEFAULT_RETENTION, DELETED_SCHEMA, Grant, Refusal
from ..paths import short_id
from ..roles import KNOWN_ROLES, PUBLISHER, is_pubsub_role, role_meant_by
from ..units import format_duration
from .attributes import Attributes
from .changes import Step
from .resolve import DEAD_LETTER_TOPIC
from .resources import retention_of


class BadValue(NamedTuple):
    setting: str
    problem: str
    fix: str
    certain: bool = True


def refusals(attributes: Attributes, kind: str, path: str) -> Iterator[Refusal]:
    """The refused values of a topic, subscription or schema that the plan creates or updates."""
    instance = attributes.instance
    problems: list[BadValue] = []
    for setting, checks in _CHECKS[kind].items():
        if attributes.values.known.get(setting) or setting in ("name", "topic"):
            for check in checks:
                problems.extend(check(attributes))
    if instance.actions == ["create", "delete"] and instance.before and not _renamed(attributes):
        fix = "Remove create_before_destroy, here and from whatever depends on it, or give the new one another name."
        problems.append(BadValue("name", "create_before_destroy makes it while the old one still has its name", fix))
    deleted = instance.actions == ["delete", "create"]
    for problem in problems:
        yield Refusal(path=path, after_deletion=deleted, **problem._asdict(), **attributes.origin)


def _renamed(attributes: Attributes) -> bool:
    return bool({"name", "project"}.intersection(attributes.instance.forced_by))


def grant_refusals(attributes: Attributes, grant: Grant) -> Iterator[Refusal]:
    for problem in (*_role_problems(grant), *_member_problems(str(grant.member))):
        yield Refusal(path=grant.path, grant=grant, **problem._asdict(), **attributes.origin)


def _role_problems(grant: Grant) -> Iterator[BadValue]:
    role = grant.role
    if not isinstance(role, str):
        return
    if grant.level == "subscription" and role == PUBLISHER:
        yield BadValue("role", f"{role} cannot be granted on a subscription", "Grant it on the topic.")
    meant = role_meant_by(role)
    if grant.level == "dataset" and role in ("OWNER", "WRITER", "READER"):
        fix = "Use roles/bigquery.dataOwner, roles/bigquery.dataEditor or roles/bigquery.dataViewer."
        yield BadValue("role", f"{role} works only in a dataset's access block", fix)
    elif meant:
        yield BadValue("role", f'there is no role "{role}"', f'Change `"{role}"` to `"{meant}"`.')
    elif not _may_exist(role):
        yield BadValue("role", f'there is no role "{role}"', f"Use one such as {PUBLISHER}.")


def _member_problems(member: str) -> Iterator[BadValue]:
    if re.fullmatch(r"(user|group):.*\.gserviceaccount\.com", member):
        yield BadValue("member", f"{member} is a service account", "Start it with serviceAccount: instead.")
    if re.fullmatch(r"(serviceAccount|user|group):([\w-]*|serviceAccount:.*|projects/.*)", member):
        yield BadValue("member", f"{member} does not name an email", "For an account, use its .member as it is.")
    if member.endswith("@gcp-sa-pubsub.iam.gserviceaccount.com") and not _is_agent(member):
        fix = f"The agent is {AGENT}. Use the project's number, not its id."
        yield BadValue("member", f"{member} does not exist", fix)


def _may_exist(role: str) -> bool:
    if role in KNOWN_ROLES:
        return True
    if role.startswith("roles/"):
        return "." in role and not is_pubsub_role(role)
    # A custom role has a path, or an address that stands in for one.
    return "/roles/" in role or "_iam_custom_role." in role


def _is_agent(member: str) -> bool:
    number = agent_number(member) or ""
    return number.isdigit() or number == "PROJECT_NUMBER" or member.startswith("deleted:")


def _name(attributes: Attributes) -> Iterator[BadValue]:
    name = attributes.text("name")
    if isinstance(name, str) and not limits.is_name(short_id(name)):
        yield BadValue("name", f'"{name}" is not a Pub/Sub name', f"Use {limits.NAME_RULE}.")


def _labels(attributes: Attributes) -> Iterator[BadValue]:
    labels = attributes.values.known.get("labels") or {}
    if len(labels) > limits.MOST_LABELS:
        yield BadValue("labels", f"it has {len(labels)} labels", f"Keep {limits.MOST_LABELS} at most.")
    for key in labels:
        value = attributes.known_text("labels", key)
        if not limits.is_label_key(key):
            shown = _unless_sensitive(key, attributes, "labels")
            yield BadValue("labels", f'"{shown}" is not a label key', f"Use {limits.LABEL_KEY_RULE}.")
        elif not limits.is_label_value(value):
            yield BadValue("labels", f'"{value}" is not a label value', f"Use {limits.LABEL_VALUE_RULE}.")


def _unless_sensitive(text: str, attributes: Attributes, *steps: Step) -> str:
    if attributes.values.is_sensitive(*steps):
        return "(sensitive)"
    return text


ValueCheck = Callable[[Attributes], Iterator[BadValue]]


def _within(allowed: limits.Bounds, *steps: Step, show: Callable[[int], str] = format_duration) -> ValueCheck:
    def check(attributes: Attributes) -> Iterator[BadValue]:
        value = attributes.number(*steps)
        if isinstance(value, int) and not allowed.holds(value):
            shown = _unless_sensitive(show(value), attributes, *steps)
            fix = f"Use {show(allowed.least)} to {show(allowed.most)}."
            yield BadValue(str(steps[0]), f"{steps[-1]} is {shown}", fix)

    return check


def _shaped(pattern: str, fix: str, *steps: Step) -> ValueCheck:
    def check(attributes: Attributes) -> Iterator[BadValue]:
        text = attributes.known_text(*steps)
        if text not in ("", DELETED_SCHEMA) and not re.fullmatch(pattern, text):
            yield BadValue(str(steps[0]), f'{steps[-1]} is "{text}"', fix)

    return check


def _required(*steps: Step) -> ValueCheck:
    """Terraform lets an empty value through, and Google refuses the block that lacks it."""

    def check(attributes: Attributes) -> Iterator[BadValue]:
        has_block = len(steps) == 1 or isinstance(attributes.values.get(*steps[:-1]), dict)
        if has_block and attributes.values.get(*steps) in (None, ""):
            fix = "Give it a value."
            if len(steps) > 1:
                fix = f"Give it a value, or leave the {steps[-3]} block out. A dynamic block can do that."
            yield BadValue(str(steps[0]), f"{steps[-1]} is empty", fix)

    return check


def _dead_letter_topic(attributes: Attributes) -> Iterator[BadValue]:
    # A policy in which nothing at all is set is the same as none.
    if attributes.values.get("dead_letter_policy", 0, "max_delivery_attempts") not in (None, 0):
        yield from _required(*DEAD_LETTER_TOPIC)(attributes)


def _duration(*steps: Step) -> ValueCheck:
    return _shaped(r"\d+(\.\d{1,9})?s", 'Write it in seconds, such as "86400s".', *steps)


def _full_path(collection: str, *steps: Step) -> ValueCheck:
    fix = f"Use the resource's .id, which is projects/PROJECT/{collection}/NAME, in place of its .name."
    return _shaped(f"projects/[^/]+/{collection}/[^/]+", fix, *steps)


def _account(*steps: Step) -> ValueCheck:
    return _shaped("[^:/@]+@[^/@]+", "Use the account's .email.", *steps, "service_account_email")


def _storage_regions(attributes: Attributes) -> Iterator[BadValue]:
    steps = "message_storage_policy", 0, "allowed_persistence_regions"
    regions = attributes.values.get(*steps)
    if not isinstance(regions, list):
        return
    if not regions:
        yield BadValue(steps[0], "it allows no region", "List a region, or remove the block.")
    for position in range(len(regions)):
        region = attributes.known_text(*steps, position)
        if region and not re.fullmatch(r"[a-z]+-[a-z]+\d+", region):
            yield BadValue(steps[0], f'"{region}" is not a region', "Name regions such as europe-west1.")


def _filter(attributes: Attributes) -> Iterator[BadValue]:
    from .. import filters

    try:
        filters.parse(attributes.known_text("filter"))
    except ValueError as error:
        cause = _unless_sensitive(str(error), attributes, "filter")
        yield BadValue("filter", f"the filter is not valid: {cause}", "Correct the filter.")


def _expiry(attributes: Attributes) -> Iterator[BadValue]:
    ttl = attributes.number("expiration_policy", 0, "ttl")
    if not isinstance(ttl, int):
        return
    retention = retention_of(attributes, default=DEFAULT_RETENTION)
    never = 'or ttl = "" for never'
    if ttl < limits.LEAST_EXPIRY:
        yield BadValue("expiration_policy", f"ttl is {format_duration(ttl)}", f'Use "86400s" or more, {never}.')
    elif isinstance(retention, int) and ttl < retention:
        problem = f"ttl is {format_duration(ttl)}, shorter than the retention of {format_duration(retention)}"
        yield BadValue("expiration_policy", problem, f"Use a longer ttl, {never}.")


def _backoff(attributes: Attributes) -> Iterator[BadValue]:
    low = attributes.number("retry_policy", 0, "minimum_backoff")
    high = attributes.number("retry_policy", 0, "maximum_backoff")
    if isinstance(low, int) and isinstance(high, int) and low > high:
        problem = f"minimum_backoff {format_duration(low)} is over maximum_backoff {format_duration(high)}"
        yield BadValue("retry_policy", problem, "Lower it.")


def _endpoint(attributes: Attributes) -> Iterator[BadValue]:
    # The address may hold a token, so it is never shown, and its words need no masking.
    url = attributes.typed(str, "push_config", 0, "push_endpoint")
    if isinstance(url, str) and url and not limits.is_push_endpoint(url):
        yield BadValue("push_config", "push_endpoint is not an HTTPS address", "Start it with https://.")


def _files(attributes: Attributes) -> Iterator[BadValue]:
    most = attributes.number("cloud_storage_config", 0, "max_messages")
    if isinstance(most, int) and most < limits.LEAST_FILE_MESSAGES:
        yield BadValue("cloud_storage_config", "max_messages is too low", f"Use {limits.LEAST_FILE_MESSAGES} or more.")
    if attributes.known_text("cloud_storage_config", 0, "filename_suffix").endswith("/"):
        yield BadValue("cloud_storage_config", "filename_suffix ends in /", "Remove that.")


def _file_duration(attributes: Attributes) -> Iterator[BadValue]:
    deadline = attributes.number("ack_deadline_seconds")
    duration = attributes.number("cloud_storage_config", 0, "max_duration")
    if isinstance(deadline, int) and isinstance(duration, int) and deadline < duration:
        problem = f"the ack deadline is {format_duration(deadline)}, under max_duration {format_duration(duration)}"
        yield BadValue("ack_deadline_seconds", problem, "Raise it to max_duration, or leave it out.", certain=False)


_RETENTION = _duration("message_retention_duration"), _within(limits.RETENTION, "message_retention_duration")
_COMMON: dict[str, tuple[ValueCheck, ...]] = {
    "name": (_name,),
    "labels": (_labels,),
    "message_retention_duration": _RETENTION,
}
# Each kind of resource has checks for its settings, which run if the setting is set.
_CHECKS: dict[str, dict[str, tuple[ValueCheck, ...]]] = {
    "schema": {"name": (_name,)},
    "topic": {
        **_COMMON,
        "kms_key_name": (_shaped(limits.KMS_KEY, f"Use {limits.KMS_KEY_RULE}.", "kms_key_name"),),
        "message_storage_policy": (_storage_regions,),
        "schema_settings": (
            _required("schema_settings", 0, "schema"),
            _full_path("schemas", "schema_settings", 0, "schema"),
        ),
    },
    "subscription": {
        **_COMMON,
        "ack_deadline_seconds": (_within(limits.ACK_DEADLINE, "ack_deadline_seconds"),),
        "topic": (_required("topic"),),
        "filter": (_filter,),
        "push_config": (
            _endpoint,
            _required("push_config", 0, "oidc_token", 0, "service_account_email"),
            _account("push_config", 0, "oidc_token", 0),
        ),
        "bigquery_config": (
            _shaped(r"[^/]+[.:]\w+\.[^./]+", "Write it as PROJECT.DATASET.TABLE.", "bigquery_config", 0, "table"),
            _required("bigquery_config", 0, "table"),
            _account("bigquery_config", 0),
        ),
        "expiration_policy": (_duration("expiration_policy", 0, "ttl"), _expiry),
        "dead_letter_policy": (
            _dead_letter_topic,
            _full_path("topics", *DEAD_LETTER_TOPIC),
            _within(limits.DELIVERY_ATTEMPTS, "dead_letter_policy", 0, "max_delivery_attempts", show=str),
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
            _required("cloud_storage_config", 0, "bucket"),
            _account("cloud_storage_config", 0),
            _files,
            _file_duration,
            _within(limits.FILE_SECONDS, "cloud_storage_config", 0, "max_duration"),
            _within(limits.FILE_BYTES, "cloud_storage_config", 0, "max_bytes", show=str),
        ),
    },
}
