"""Holds the table of methods. A handler's decorator enters it, under the handler's own name in CamelCase."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from provisioner.sandbox.server.protos import Message, pb

F = TypeVar("F", bound=Callable[..., Any])
# A colon starts a custom verb, except in a project id such as example.com:orders.
_SEGMENT = r"(?:(?<=projects/)[a-z0-9.-]+\.[a-z]+:)?[^/:]+"
_VARIABLE = re.compile(r"\{(?:([\w.]+)=)?([^}]*)\}")


@dataclass(frozen=True)
class Method:
    service: str
    name: str
    verb: str
    # As in Google's HTTP annotations. The part in braces is the resource that the call is about.
    template: str
    handler: Callable[..., Any]
    # For Pub/Sub: the request's class, and the field of it that a REST body fills.
    request: Any = None
    body: str = ""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Alternatives are written (a|b). A star is one segment of a path, and two are the rest of it."""
        grouped = _VARIABLE.sub(r"(?P<resource>\2)", self.template)
        return re.compile(grouped.replace("**", ".+").replace("*", _SEGMENT))

    @property
    def field(self) -> str:
        return self.template.partition("{")[2].partition("=")[0]

    def holder(self, request: Message) -> tuple[Message, str]:
        """Return the message and field that hold the resource's name."""
        outer, _, inner = self.field.rpartition(".")
        return getattr(request, outer) if outer else request, inner


@dataclass(frozen=True)
class Raw:
    """This is a REST answer that is not a JSON object with status 200."""

    content: bytes = b""
    code: int = 200
    headers: tuple[tuple[str, str], ...] = ()


REST: dict[tuple[str, str], list[Method]] = {}
GRPC: dict[str, Method] = {}


def rest(service: str, verb: str, template: str, name: str = "") -> Callable[[F], F]:
    """Decorate a JSON method. Its handler takes the call."""

    def enter(handler: F) -> F:
        REST.setdefault((service, verb), []).append(Method(service, name or _name(handler), verb, template, handler))
        return handler

    return enter


def rpc(interface: str, verb: str, template: str, request: Any = None, body: str = "") -> Callable[[F], F]:
    """Decorate a Pub/Sub method, for both transports. Its handler takes the call and the request."""

    def enter(handler: F) -> F:
        name = _name(handler)
        method = Method("pubsub", name, verb, f"v1/{template}", handler, request or getattr(pb, f"{name}Request"), body)
        package = "google.iam.v1" if interface == "IAMPolicy" else "google.pubsub.v1"
        GRPC[f"/{package}.{interface}/{name}"] = method
        REST.setdefault(("pubsub", verb), []).append(method)
        return handler

    return enter


def find(service: str, verb: str, path: str) -> tuple[Method, str] | None:
    """Return the method at a REST path, and the resource that the path names."""
    for method in REST.get((service, verb), []):
        if match := method.pattern.fullmatch(path):
            return method, match.groupdict().get("resource", "")
    return None


def _name(handler: Callable[..., Any]) -> str:
    return handler.__name__.title().replace("_", "")
