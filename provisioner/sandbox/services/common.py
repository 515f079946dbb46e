"""Holds what Pub/Sub's kinds of resource share: names, labels, lookups, lists and updates."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import project_of
from provisioner.sandbox.server.protos import Message, copy_of, seconds
from provisioner.sandbox.server.resources import StoredResource
from provisioner.sandbox.server.status import already_exists, invalid, not_found, unimplemented

T = TypeVar("T")
DAY = 86400
# Where the sandbox says that messages are, when an answer has to name a region.
ONLY_REGION = "us-central1"
_NEW_SECONDS = 60
# The permissions of the calls that can miss a new resource, and the kind of call that each counts as.
_CAN_MISS = {"get": "get", "attachSubscription": "get", "publish": "publish", "consume": "consume"}
# Beside its body and attributes, Google bills a message's timestamp and id, and a request as 1,000 bytes at least.
_BILLED_PER_MESSAGE, _LEAST_BILLED = 20 + 16, 1000
_ID = re.compile(r"(?!goog)[A-Za-z][A-Za-z0-9_.~+%-]{2,254}")


def check_name(name: str, kind: str) -> None:
    parts = name.split("/")
    if len(parts) != 4 or not project_of(name) or parts[2] != kind or not _ID.fullmatch(parts[3]):
        raise invalid(f"Invalid resource name given (name={name[:300]}).")


def lookup(call: Call, table: Mapping[str, T], permission: str, name: str | None = None) -> T:
    """Return a resource that the caller has this permission on. Without it, a missing one is a 403 like any other."""
    name = call.resource if name is None else name
    check_name(name, permission.partition(".")[0])
    call.require(f"pubsub.{permission}", name)
    if name not in table or _is_missed(call, table[name], permission.partition(".")[2]):
        raise not_found(name)
    return table[name]


def _is_missed(call: Call, found: object, verb: str) -> bool:
    """Say whether `passing_404s` hides a new topic or subscription from this call."""
    if not isinstance(found, StoredResource) or verb not in _CAN_MISS or call.now > found.created + _NEW_SECONDS:
        return False
    key = found.uid, _CAN_MISS[verb]
    if call.cloud.missed[key] >= call.switches.passing_404s:
        return False
    call.cloud.missed[key] += 1
    return True


def billed_bytes(sizes: Sequence[int]) -> int:
    """Return what one request or response with messages of these sizes is billed as."""
    return max(_LEAST_BILLED, sum(sizes) + _BILLED_PER_MESSAGE * len(sizes))


def check_new(call: Call, table: Mapping[str, object], kind: str, name: str) -> None:
    check_name(name, kind)
    call.require_on_project(f"pubsub.{kind}.create")
    if name in table:
        raise already_exists(name)


def listed(call: Call, request: Message, response: Message, field: str, items: Sequence[object]) -> Message:
    found, response.next_page_token = call.page(items, request.page_size, request.page_token)
    getattr(response, field).extend(found)
    return response


def project_prefix(call: Call, kind: str) -> str:
    """Return what the names in a project's list start with, for a caller who may list them."""
    if call.resource != f"projects/{call.project}":
        raise invalid(f"Invalid resource name given (name={call.resource[:300]}).")
    call.require(f"pubsub.{kind}.list")
    return f"{call.resource}/{kind}/"


def updated(current: Message, given: Message, mask: Message, fixed: Collection[str]) -> Message:
    """Return a copy of `current` with the masked fields of `given`. One that `given` lacks is cleared."""
    kind = current.DESCRIPTOR.name
    if not mask.paths:
        raise invalid(
            f"The update_mask in the Update{kind}Request must be set, and must contain a non-empty paths list."
        )
    for path in mask.paths:
        if not type(mask)(paths=[path]).IsValidForDescriptor(current.DESCRIPTOR):
            raise invalid(f"Invalid update_mask provided in the Update{kind}Request: '{path}' is not a known field.")
        if path.partition(".")[0] in fixed:
            raise invalid(
                f"Invalid update_mask provided in the Update{kind}Request: the '{path}' field is not mutable."
            )
    result = copy_of(current)
    mask.MergeMessage(given, result, replace_message_field=True, replace_repeated_field=True)
    return result


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > 64:
        raise invalid(f"There are {len(labels)} labels; a resource can have 64.")
    for key, value in labels.items():
        if not key[:1].isalpha() or not all(
            re.fullmatch(r"[\w-]{0,63}", text) and text == text.lower() for text in (key, value)
        ):
            raise invalid(f'You have passed an invalid label to the service (key="{key[:99]}", value="{value[:99]}").')


def check_range(field: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise invalid(
            f"The value for {field} is out of bounds. You passed {value:.12g} in the request, "
            f"but the value must be between {least} and {most}."
        )


def check_retention(settings: Message) -> None:
    if settings.HasField("message_retention_duration"):
        check_range("message_retention_duration", seconds(settings.message_retention_duration), 600, 31 * DAY)


def refuse_unmodelled(settings: Message, *names: str) -> None:
    for field, _ in settings.ListFields():
        if field.name in names:
            raise unimplemented(field.name)


def timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
