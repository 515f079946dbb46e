"""The spec's two `alerts` keys. Each key of a threshold is its alert's name, with _ in place of -."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from provisioner.spec import fields
from provisioner.spec.fields import Distinct, OneOrMore, Section, shown
from pubsub_policies import limits
from pubsub_policies.units import HOUR, MINUTE

_SCHEMA = WithJsonSchema({"type": ["string", "integer", "boolean"]})
Threshold = float | Literal["off"]


def _or_off(read: Callable[[str], float]) -> PlainValidator:
    def check(value: Any) -> Threshold:
        if not isinstance(value, str):
            raise ValueError("one value is needed here. Give a threshold, or off")
        if value.lower() in ("off", "false", "no"):
            return "off"
        try:
            return read(value)
        except ValueError as error:
            raise ValueError(f"{error}, or off for no alert") from error

    return PlainValidator(check)


def _age(text: str) -> int:
    return fields.seconds_within(limits.Bounds(MINUTE, limits.RETENTION.most), text)


def _silence(text: str) -> int:
    # Heartbeats are counted every five minutes, and Monitoring waits for less than a day.
    seconds = fields.seconds_within(limits.Bounds(10 * MINUTE, 23 * HOUR), text)
    if seconds % MINUTE:
        raise ValueError(f"{text} is not a whole number of minutes, which Monitoring requires. Round it")
    return seconds


def _share(text: str) -> float:
    percent = re.fullmatch(r"([0-9]{1,2}(\.[0-9]{1,4})?) ?%", text)
    if percent is None:
        raise ValueError(f"{shown(text)} is not a percentage under 100%. Write one such as 5%")
    return round(float(percent[1]) / 100, 6)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{shown(text)} is not a count. Use up to 9 digits")
    return int(text)


Age = Annotated[Threshold, _or_off(_age), _SCHEMA]
Silence = Annotated[Threshold, _or_off(_silence), _SCHEMA]
Share = Annotated[Threshold, _or_off(_share), _SCHEMA]
Count = Annotated[Threshold, _or_off(_count), _SCHEMA]


class _Thresholds(Section):
    @property
    def thresholds(self) -> dict[str, float | None]:
        """Return the thresholds that the spec sets, by their alerts' names. None turns an alert off."""
        thresholds: dict[str, float | None] = {}
        for key, value in self:
            if value == "off":
                thresholds[key.replace("_", "-")] = None
            elif isinstance(value, int | float):
                thresholds[key.replace("_", "-")] = value
        return thresholds


class SubscriptionAlertsSection(_Thresholds):
    oldest_unacked: Age | None = Field(
        None, description="Fires when a change has waited this long, or `off`. Default: a quarter of `retention`."
    )
    backlog_growth: Age | None = Field(
        None, description="Fires when changes keep waiting longer than this, or `off`. Default: 15m."
    )
    expired_acks: Share | None = Field(
        None, description="Fires when more of the deliveries miss their deadline, or `off`. Default: 1%."
    )
    dead_letters: Count | None = Field(
        None, description="Fires when more changes are dead-lettered in five minutes, or `off`. Default: 0."
    )


class AlertsSection(_Thresholds):
    channels: Annotated[tuple[fields.Channel, ...], OneOrMore, Distinct] = Field(
        (), max_length=16, description="Cloud Monitoring notification channels. With none, nobody is told."
    )
    publish_errors: Share | None = Field(
        None, description="Fires when more of the publish requests fail, or `off`. Default: 1%."
    )
    connector_silent: Silence | None = Field(
        None, description="Fires when Debezium's heartbeats have stopped for this long, or `off`. Default: 15m."
    )
