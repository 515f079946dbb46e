"""Keeps the fault switches and clocks. Each project has its own, so tests can share one server."""

import random
import sqlite3
import time
from dataclasses import dataclass, field, fields

from provisioner.sandbox.server.status import HTTP_CODES, ApiError, invalid
from provisioner.sandbox.server.store import Json, Table

EVERY_PROJECT = "*"
# `like_google` sets these. Delays that a command must sit out are cut from minutes to seconds.
LIKE_GOOGLE = {
    "hold_pulls": True,
    "missing_tests_empty": True,
    "no_service_agent": True,
    "loose_snapshots": True,
    "latency": 0.05,
    "iam_delay": 3,
    "account_delay": 2,
    "seek_delay": 2,
    "api_delay": 3,
    "metric_delay": 180,
    "log_delay": 3,
    "passing_404s": 1,
    "empty_pulls": 1,
    "admin_quota": 6000,
}


@dataclass(frozen=True)
class Switches:
    like_google: bool = False
    ignore_ordering: bool = False
    disorder_after_nack: bool = False
    accept_stale_acks: bool = False
    redeliver_acked: bool = False
    ignore_seek: bool = False
    stall_publishes: bool = False
    hold_pulls: bool = False
    missing_tests_empty: bool = False
    no_service_agent: bool = False
    loose_snapshots: bool = False
    run_exports: bool = False
    forbid_keys: bool = False
    require_kms_key: bool = False
    enforce_in_transit: bool = False
    allowed_regions: list[str] = field(default_factory=list)
    service_perimeter: bool = False
    latency: float = 0.0
    iam_delay: float = 0.0
    account_delay: float = 0.0
    seek_delay: float = 0.0
    api_delay: float = 0.0
    metric_delay: float = 0.0
    log_delay: float = 0.0
    # Each is a start and an end, in seconds since the epoch, between which no backlog was sampled.
    missing_samples: list[list[float]] = field(default_factory=list)
    passing_404s: int = 0
    empty_pulls: int = 0
    admin_quota: int = 0
    page_size: int = 0
    seed: int = 0
    fail: list[Json] = field(default_factory=list)


@dataclass
class _Failure:
    """An entry of `fail` counts down as calls match."""

    status: str = "UNAVAILABLE"
    method: str = ""
    resource: str = ""
    member: str = ""
    skip: int = 0
    count: int = 2**62
    rate: float = 1.0
    applied: bool = False


class Switchboard:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._settings: Table[Json] = Table(db, "switches")
        self._ahead: Table[float] = Table(db, "clocks")
        self._merged: dict[str, Switches] = {}
        self._failures: dict[str, tuple[list[_Failure], random.Random]] = {}

    def of(self, project: str) -> Switches:
        if project not in self._merged:
            chosen = self._settings.get(EVERY_PROJECT, {}) | self._settings.get(project, {})
            if chosen.get("like_google"):
                chosen = LIKE_GOOGLE | chosen
            self._merged[project] = Switches(**chosen)
        return self._merged[project]

    def set(self, project: str, settings: Json) -> Json:
        _check(Switches(), settings)
        if not all(isinstance(region, str) for region in settings.get("allowed_regions") or []):
            raise invalid('allowed_regions is a list of regions, such as ["us-central1"].')
        if not all(map(_is_span, settings.get("missing_samples") or [])):
            raise invalid("Each entry of missing_samples is a start and an end, such as [1800000000, 1800000600].")
        for rule in settings.get("fail") or []:
            if not isinstance(rule, dict) or None in rule.values():
                raise invalid('Each entry of fail is an object, such as {"method": "Publish", "count": 2}.')
            _check(_Failure(), rule)
            if _Failure(**rule).status not in HTTP_CODES:
                raise invalid(f"fail: {rule['status']} is not a status. Use one of {', '.join(HTTP_CODES)}.")
        merged = self._settings.get(project, {}) | settings
        self._settings[project] = {name: value for name, value in merged.items() if value is not None}
        self._merged.clear()
        if "fail" in settings:
            self._failures = {
                name: left for name, left in self._failures.items() if project not in (name, EVERY_PROJECT)
            }
        return self._settings[project]

    def failure(self, project: str, method: str, resource: str, member: str) -> tuple[ApiError | None, bool]:
        """Return the error that `fail` gives this call, if any, and whether the call takes effect all the same."""
        if project not in self._failures:
            switches = self.of(project)
            self._failures[project] = [_Failure(**rule) for rule in switches.fail], random.Random(switches.seed)
        rules, chance = self._failures[project]
        for rule in rules:
            if rule.method in ("", method) and rule.resource in resource and rule.member in member and rule.count:
                if rule.skip:
                    rule.skip -= 1
                elif chance.random() < rule.rate:
                    rule.count -= 1
                    return ApiError(rule.status, f"The sandbox's fail switch refused {method}."), rule.applied
        return None, True

    def now(self, project: str) -> float:
        return time.time() + self._ahead.get(project, 0.0)

    def advance(self, project: str, seconds: float) -> None:
        self._ahead[project] = self._ahead.get(project, 0.0) + seconds


def _is_span(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(time, int | float) for time in value)


def _check(defaults: Switches | _Failure, settings: Json) -> None:
    kinds = {bool: "true or false", int: "a whole number from 0", float: "a number from 0", str: "text", list: "a list"}
    names = [known.name for known in fields(defaults)]
    for name, value in settings.items():
        if name not in names:
            raise invalid(f"{name} is not a switch. Use one of {', '.join(names)}.")
        kind, given = type(getattr(defaults, name)), type(value)
        fits = given is kind or (kind, given) == (float, int)
        if value is not None and (not fits or (given in (int, float) and not 0 <= value < 2**31)):
            raise invalid(f"{name} is {value!r}; it takes {kinds[kind]}.")
