"""The kinds of value in a spec, each held to Google's limits. A message gives the value, the limit and the fix."""

import re
import unicodedata
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema, model_validator

from provisioner.formats.quantities import parse_size
from provisioner.report.common import printable
from provisioner.spec.settings import limits_of
from pubsub_policies import filters, limits
from pubsub_policies.units import format_duration, parse_duration


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    # These keys turn something on by being there. Left empty, they could mean on or off, so that is an error.
    switches: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        may_be_left_empty = known - cls.switches
        kept = {}
        for key, value in data.items():
            if value is not None:
                kept[key] = value
            elif key not in may_be_left_empty:
                kept[key] = ""
        return kept


def shown(value: object) -> str:
    """Quote a value for a message, cut short and with its invisible characters escaped."""
    text = printable(str(value)[:81])
    if len(text) > 80:
        return f'"{text[:80]}…"'
    return f'"{text}"'


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{shown(value)} is not {expected}")
        return value

    return AfterValidator(check)


def seconds_within(allowed: limits.Bounds, duration: object) -> int:
    seconds = parse_duration(duration)
    if allowed.holds(seconds):
        return seconds
    least, most = format_duration(allowed.least), format_duration(allowed.most)
    nearest = least if seconds < allowed.least else most
    raise ValueError(f"{duration} is outside {least} to {most}. Use {nearest}")


def seconds_in(allowed: limits.Bounds) -> BeforeValidator:
    return BeforeValidator(lambda duration: seconds_within(allowed, duration))


def check_resource_name(name: str) -> str:
    if name.startswith("projects/"):
        raise ValueError(f"{shown(name)} is a path. Give only the id, {shown(name.rpartition('/')[2])}")
    # Google allows % too, but the provider puts names into URLs unescaped.
    if not limits.is_name(name) or "%" in name:
        raise ValueError(f"{shown(name)} is not a Pub/Sub name. Use {limits.NAME_RULE}")
    return name


def _subscription_name(name: str) -> str:
    """A name with placeholders is checked for each table, once they are filled in."""
    for braced in re.findall(r"\{\w*\}", name):
        if not re.fullmatch(PLACEHOLDER, braced):
            raise ValueError(f"{shown(braced)} stands for nothing. Use {{table}} or {{schema}}")
    if re.search(PLACEHOLDER, name):
        return name
    return check_resource_name(name)


def _topic_path(path: str) -> str:
    match = re.fullmatch(rf"projects/{limits.ID}/topics/([^/]+)", path)
    if match is None:
        raise ValueError(
            f"{shown(path)} is not a topic's path. Write projects/PROJECT/topics/ID, with the project's id"
        )
    check_resource_name(match[1])
    return path


def _topic_id_or_path(topic: str) -> str:
    if "/" in topic:
        return _topic_path(topic)
    return check_resource_name(topic)


def _state_prefix(prefix: str) -> str:
    folder = r"[A-Za-z0-9_][A-Za-z0-9._-]*"
    stripped = prefix.strip("/")
    if len(stripped) > 500 or not re.fullmatch(rf"{folder}(/{folder})*", stripped):
        raise ValueError(
            f"{shown(prefix)} is not a folder in a bucket. Use up to 500 letters, digits and - _ . /, as in teams/data"
        )
    return stripped


_EMAIL = r"[A-Za-z0-9._%+'-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}"
_ACCOUNT_EMAIL = r"[a-z0-9-]+@[a-z0-9.-]+\.gserviceaccount\.com"
_KINDS = {kind.lower(): kind for kind in ("user", "group", "serviceAccount", "domain")}


def _member(member: str) -> str:
    if member in {"allUsers", "allAuthenticatedUsers"}:
        raise ValueError(f"{member} is everyone on the internet. Name a user, group or service account")
    if re.fullmatch(r"principal(Set)?://iam\.googleapis\.com/\S+", member):
        return member
    kind, _, who = member.lower().partition(":")
    # IAM ignores the case of addresses, so one spelling keeps plans and comparisons quiet.
    if kind in _KINDS and re.fullmatch(r"[a-z0-9.-]+" if kind == "domain" else _EMAIL, who):
        return f"{_KINDS[kind]}:{who}"
    if re.fullmatch(r"serviceAccount:[a-z0-9-]+\.svc\.id\.goog\[[a-z0-9-]+/[a-z0-9.-]+\]", member):
        return member
    if re.fullmatch(_EMAIL, member):
        kind = "serviceAccount" if member.endswith(".gserviceaccount.com") else "user"
        raise ValueError(f'{shown(member)} needs its kind in front, as in "{kind}:{member}"')
    raise ValueError(
        f"{shown(member)} is not an IAM member. Use user:EMAIL, group:EMAIL, serviceAccount:EMAIL, "
        "domain:NAME, principal://… or principalSet://…"
    )


def _label_key(key: str) -> str:
    if key == "migration":
        raise ValueError("this label is set to the migration's name. Remove it")
    if not limits.is_label_key(key):
        raise ValueError(f"{shown(key)} is not a label key. Use {limits.LABEL_KEY_RULE}")
    return key


def _label_value(value: str) -> str:
    if not limits.is_label_value(value):
        raise ValueError(f"{shown(value)} is not a label value. Use {limits.LABEL_VALUE_RULE}")
    return value


def _filter(text: str) -> str:
    filters.parse(text)
    return text


def _endpoint(url: str) -> str:
    # The message leaves the address out, because it often holds a token.
    if not limits.is_push_endpoint(url):
        raise ValueError("this is not an HTTPS address, which Pub/Sub requires. Start it with https://, with no spaces")
    return url


def _description(text: str) -> str:
    if (size := len(text.encode())) > limits.MOST_DESCRIPTION_BYTES:
        raise ValueError(f"it is {size} bytes; IAM accepts {limits.MOST_DESCRIPTION_BYTES}. Shorten it")
    return text


def check_bigquery_table(table: str) -> str:
    if not re.fullmatch(rf"{limits.ID}[.:]\w{{1,1024}}\.[\w-]{{1,1024}}", re.sub(PLACEHOLDER, "x", table)):
        raise ValueError(
            f"{shown(table)} is not a BigQuery table. Write it as PROJECT.DATASET.TABLE, "
            "with only letters, digits and _ in the dataset's name"
        )
    return table.replace(":", ".")


def _file_bytes(value: object) -> int:
    size = parse_size(value)
    if not limits_of("subscription", "cloud_storage.max_bytes").holds(int(size)):
        raise ValueError(f"{value} is outside 1 kB to 10 GiB. Use a size in that range")
    return int(size)


def _datetime_format(text: str) -> str:
    parts = re.findall(r"YY|MM|DD|hh|mm|ss|[^-_:/]", text.replace("YYYY", "YY").replace("+00:00", "Z"))
    if len(set(parts)) < len(parts) or set(parts) - {"T", "Z"} != {"YY", "MM", "DD", "hh", "mm", "ss"}:
        raise ValueError(
            f"{shown(text)} is not a format that Pub/Sub accepts. Use each of YYYY (or YY), MM, DD, hh, mm and ss "
            "once. It may also hold - _ : and /, one T, and one Z or +00:00"
        )
    return text


def composed(text: str) -> str:
    """Join each letter and its accent. Terraform sends text that way, so the other form would differ for ever."""
    return unicodedata.normalize("NFC", text)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(values)))


# This stands for a table's name or schema, where each table has its own subscriptions.
PLACEHOLDER = r"\{(table|schema)\}"
_DURATION = WithJsonSchema({"type": "string", "title": "duration", "pattern": r"^\s*([0-9.]+\s*[A-Za-z]+\s*)+$"})

Text = Annotated[str, AfterValidator(composed)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# One value stands for a list of one. Order means nothing, so sorting keeps a second plan empty.
OneOrMore = BeforeValidator(_as_list)
Distinct = AfterValidator(_distinct)

ProjectId = Annotated[str, matching(limits.ID, f"a project id. Use the id, not the name or number: {limits.ID_RULE}")]
# `conflicts` holds it to Google's names, so that a stream in a region that we cannot place can still be looked at.
Region = Annotated[str, AnyCase, matching(r"[a-z]+-[a-z]+[0-9]{1,2}", "a region. Use one like us-central1, not a zone")]
ResourceName = Annotated[str, AfterValidator(check_resource_name)]
SubscriptionName = Annotated[str, AfterValidator(_subscription_name)]
TopicPath = Annotated[str, AfterValidator(_topic_path)]
TopicIdOrPath = Annotated[str, AfterValidator(_topic_id_or_path)]
StatePrefix = Annotated[str, AfterValidator(_state_prefix)]
Key = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "a usable key. Use 1 to 63 letters, digits, - and _")]
Account = Annotated[
    str, matching(f"{limits.ID}|{_ACCOUNT_EMAIL}", f"an account's email or id. An id is {limits.ID_RULE}")
]
AccountEmail = Annotated[str, matching(_ACCOUNT_EMAIL, "an account's email. Use NAME@PROJECT.iam.gserviceaccount.com")]
Members = Annotated[tuple[Annotated[str, AfterValidator(_member)], ...], OneOrMore, Distinct]
LabelKey = Annotated[str, AfterValidator(_label_key)]
LabelValue = Annotated[str, AfterValidator(_label_value)]
Labels = dict[LabelKey, LabelValue]
Description = Annotated[Text, AfterValidator(_description)]
Filter = Annotated[str, AfterValidator(_filter)]
Endpoint = Annotated[Text, AfterValidator(_endpoint)]
BigQueryTable = Annotated[str, AfterValidator(check_bigquery_table)]
# `conflicts` checks each name, so that one bad name does not hide the problems of the others.
Tables = Annotated[tuple[Text, ...], OneOrMore]
FileSuffix = Annotated[Text, matching(r"(?s).*(?<!/)", "a suffix that Pub/Sub accepts. Remove the / at its end")]
DatetimeFormat = Annotated[str, AfterValidator(_datetime_format)]
FileBytes = Annotated[
    int, BeforeValidator(_file_bytes), WithJsonSchema({"type": ["integer", "string"], "title": "size"})
]
FileDuration = Annotated[int, seconds_in(limits_of("subscription", "cloud_storage.max_duration")), _DURATION]
Bucket = Annotated[str, matching(limits.BUCKET, "a bucket's name. Use a-z, 0-9, - _ and ., without gs:// or a path")]
KmsKey = Annotated[str, matching(limits.KMS_KEY, f"a key. Use {limits.KMS_KEY_RULE}")]
Channel = Annotated[
    str,
    matching(r"projects/[a-z0-9-]+/notificationChannels/[0-9]+", "a channel. Use projects/P/notificationChannels/ID"),
]
AckDeadline = Annotated[int, seconds_in(limits_of("subscription", "ack_deadline")), _DURATION]
Backoff = Annotated[int, seconds_in(limits_of("subscription", "retry.min_backoff")), _DURATION]
Retention = Annotated[int, seconds_in(limits_of("subscription", "retention")), _DURATION]
TopicRetention = Annotated[int, seconds_in(limits_of("topic", "retention")), _DURATION]
