"""Google's APIs, on either target, as one identity. Every call has a time limit and bounded retries."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, TypeVar

import grpc
import requests
from google.api_core import exceptions
from google.api_core.retry import Retry
from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession, Request
from google.pubsub_v1 import PublisherClient, SchemaServiceClient, SubscriberClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.schema_service.transports import SchemaServiceGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from provisioner.cloud import errors, transport
from provisioner.spec import Migration
from provisioner.target import SCOPE, Target, open_target

T = TypeVar("T")

CALL_SECONDS = transport.CALL_SECONDS
RETRY = Retry(errors.is_transient, initial=0.2, maximum=8, multiplier=2, timeout=60)


class Cloud:
    def __init__(self, target: Target, project: str, region: str | None, credentials: Credentials | None = None):
        self.target = target
        self.project = project
        self.region = region
        self.credentials = credentials or target.credentials()

    @cached_property
    def _channel(self) -> grpc.Channel:
        # Given a channel, the clients ignore PUBSUB_EMULATOR_HOST.
        return transport.channel(self.target, self.region, self.credentials, self.project)

    @cached_property
    def publisher(self) -> PublisherClient:
        return PublisherClient(transport=PublisherGrpcTransport(channel=self._channel))

    @cached_property
    def subscriber(self) -> SubscriberClient:
        return SubscriberClient(transport=SubscriberGrpcTransport(channel=self._channel))

    @cached_property
    def schemas(self) -> SchemaServiceClient:
        return SchemaServiceClient(transport=SchemaServiceGrpcTransport(channel=self._channel))

    @cached_property
    def _session(self) -> AuthorizedSession:
        return transport.session(self.target, self.credentials)

    def call(self, method: Callable[..., T], /, **request: Any) -> T:
        """Call a method of one of the clients above. The retries and time limit also cover a list's later pages."""
        with _denials_sorted():
            return method(request=request, retry=RETRY, timeout=CALL_SECONDS)

    def find(self, method: Callable[..., T], /, **request: Any) -> T | None:
        """A get, where absence is None. A 403 is raised, as it may or may not mean absence."""
        try:
            return self.call(method, **request)
        except exceptions.NotFound:
            return None

    def now(self) -> float:
        """Seconds since the epoch. Use it for any time that is compared with one of Google's."""
        return self.target.now(self.project)

    def expect(self, paths: Iterable[str], new: bool = False) -> None:
        """Doubt a 404 for these Pub/Sub resources: they should exist. `new` is for those that Terraform just made."""
        transport.expected(self.target).add(paths, new)

    def rest(
        self,
        verb: str,
        service: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        retry: bool = True,
        headers: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Call an API for which we carry no client. `path` starts at its version, as in `v1/projects/…`."""

        def send() -> dict[str, Any]:
            transport.freshen(self.credentials)
            url = f"{self.target.rest_url(service)}/{path}"
            response = self._session.request(verb, url, json=body, params=query, headers=headers, timeout=CALL_SECONDS)
            if not response.ok:
                raise exceptions.from_http_response(response)
            return dict(response.json()) if response.content else {}

        with _denials_sorted():
            return RETRY(send)() if retry else send()

    def pages(self, service: str, path: str, field: str, query: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """Every item of a paged REST list."""
        token = None
        while True:
            page = self.rest("GET", service, path, query={**(query or {}), "pageToken": token})
            yield from page.get(field, ())
            if not (token := page.get("nextPageToken")):
                return

    def email(self) -> str | None:
        """Whose credentials these are. A federated identity has no email, nor has a token without that scope."""
        transport.freshen(self.credentials)
        # After the refresh: until then a machine's own account is called "default".
        if email := getattr(self.credentials, "service_account_email", None):
            return str(email)
        url = f"{self.target.rest_url('oauth2')}/tokeninfo"
        reply = requests.post(url, data={"access_token": self.credentials.token}, timeout=CALL_SECONDS)
        return reply.json().get("email") if reply.ok else None

    def as_account(self, email: str) -> "Cloud":
        """The same, as a service account. Raises Forbidden or NotFound at once where we cannot become it."""

        def mint() -> tuple[str, datetime]:
            path = f"v1/projects/-/serviceAccounts/{email}:generateAccessToken"
            reply = self.rest("POST", "iamcredentials", path, {"scope": [SCOPE]})
            expires = datetime.fromisoformat(reply["expireTime"]).astimezone(UTC)
            # google-auth compares times without a zone.
            return reply["accessToken"], expires.replace(tzinfo=None)

        # No quota project: the account may not use the operator's, and a connector sends none.
        return Cloud(self.target, self.project, self.region, transport.Minted(mint))

    def with_key(self, key: Mapping[str, Any]) -> "Cloud":
        """The same, as the account of a JSON key. Raises ValueError if it is malformed, RefreshError if dead."""
        from google.oauth2 import service_account

        # The file's own token_uri is not trusted: it would be sent a signed assertion.
        info = {**key, "token_uri": f"{self.target.rest_url('oauth2')}/token", "universe_domain": "googleapis.com"}
        signer = service_account.Credentials.from_service_account_info(info, scopes=[SCOPE])

        def mint() -> tuple[str, datetime | None]:
            RETRY(signer.refresh)(partial(Request(), timeout=CALL_SECONDS))
            return signer.token, signer.expiry

        return Cloud(self.target, self.project, self.region, transport.Minted(mint))


@contextmanager
def _denials_sorted() -> Iterator[None]:
    """Keep a disabled API or a perimeter from being read as a missing role."""
    try:
        yield
    except exceptions.Forbidden as error:
        if cause := errors.blocked(errors.message_of(error)):
            raise cause from error
        raise


@contextmanager
def connect(migration: Migration) -> Iterator[Cloud]:
    """The operator's connection to a migration's project."""
    with open_target(migration.target) as target, errors.explained():
        yield Cloud(target, migration.project, migration.region)
