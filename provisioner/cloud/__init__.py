"""Calls Google's APIs, on either target, as one identity. Every call has a time limit and bounded retries."""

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
from pubsub_policies import paths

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
    def admin_pace(self) -> transport.Pace:
        return transport.admin_pace(self.target, self.credentials, self.project)

    @cached_property
    def _channel(self) -> grpc.Channel:
        # Given a channel, the clients ignore PUBSUB_EMULATOR_HOST.
        return transport.channel(self.target, self.region, self.credentials, self.admin_pace)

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
        with _naming_blocked_calls():
            return method(request=request, retry=RETRY, timeout=CALL_SECONDS)

    def find(self, method: Callable[..., T], /, **request: Any) -> T | None:
        """Get a resource, or None if it does not exist. A 403 is raised, as it may or may not mean absence."""
        try:
            return self.call(method, **request)
        except exceptions.NotFound:
            return None

    def now(self) -> float:
        """Return seconds since the epoch. Use this for any time that is compared with one of Google's."""
        return self.target.now(self.project)

    def expect(self, paths: Iterable[str], new: bool = False) -> None:
        """Doubt a 404 for these Pub/Sub resources, which should exist. `new` says that Terraform just created them."""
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
            if service == "pubsub":
                self.admin_pace.wait()
            transport.freshen(self.credentials)
            url = f"{self.target.rest_url(service)}/{path}"
            response = self._session.request(verb, url, json=body, params=query, headers=headers, timeout=CALL_SECONDS)
            if not response.ok:
                raise exceptions.from_http_response(response)
            if not response.content:
                return {}
            return dict(response.json())

        with _naming_blocked_calls():
            if retry:
                return RETRY(send)()
            return send()

    def pages(self, service: str, path: str, field: str, query: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """Yield every item of a paged REST list."""
        token = None
        while True:
            page = self.rest("GET", service, path, query={**(query or {}), "pageToken": token})
            yield from page.get(field, ())
            token = page.get("nextPageToken")
            if not token:
                return

    def email(self) -> str | None:
        """Return the caller's email. A federated identity has none, nor has a token without that scope."""
        transport.freshen(self.credentials)
        # This must follow the refresh, because until then a machine's own account is called "default".
        if email := getattr(self.credentials, "service_account_email", None):
            return str(email)
        url = f"{self.target.rest_url('oauth2')}/tokeninfo"
        reply = requests.post(url, data={"access_token": self.credentials.token}, timeout=CALL_SECONDS)
        if not reply.ok:
            return None
        token_info: dict[str, str] = reply.json()
        return token_info.get("email")

    def member(self) -> str | None:
        """Return the caller as an IAM member, or None if Google does not say who it is."""
        try:
            email = self.email()
        except errors.UNREADABLE:
            return None
        if email is None:
            return None
        if email.endswith(".gserviceaccount.com"):
            return f"serviceAccount:{email.lower()}"
        return f"user:{email.lower()}"

    def as_account(self, email: str) -> "Cloud":
        """Impersonate a service account. This raises Forbidden or NotFound at once if we cannot."""

        def mint() -> tuple[str, datetime]:
            path = f"v1/{paths.account(email)}:generateAccessToken"
            reply = self.rest("POST", "iamcredentials", path, {"scope": [SCOPE]})
            expires = datetime.fromisoformat(reply["expireTime"]).astimezone(UTC)
            # google-auth compares times without a zone.
            return reply["accessToken"], expires.replace(tzinfo=None)

        # These name no quota project, since the account may not use the operator's and a connector sends none.
        return Cloud(self.target, self.project, self.region, transport.Minted(mint, email))

    def with_key(self, key: Mapping[str, Any]) -> "Cloud":
        """Act as the account of a JSON key. A malformed key raises ValueError, and a revoked one RefreshError."""
        from google.oauth2 import service_account

        # The file's own token_uri is not trusted: it would be sent a signed assertion.
        info = {**key, "token_uri": f"{self.target.rest_url('oauth2')}/token", "universe_domain": "googleapis.com"}
        signer = service_account.Credentials.from_service_account_info(info, scopes=[SCOPE])

        def mint() -> tuple[str, datetime | None]:
            RETRY(signer.refresh)(partial(Request(), timeout=CALL_SECONDS))
            return signer.token, signer.expiry

        return Cloud(self.target, self.project, self.region, transport.Minted(mint, key["client_email"]))


@contextmanager
def _naming_blocked_calls() -> Iterator[None]:
    """Keep a disabled API or a perimeter from being read as a missing role."""
    try:
        yield
    except exceptions.Forbidden as error:
        if cause := errors.blocked(errors.message_of(error)):
            raise cause from error
        raise


@contextmanager
def connect(migration: Migration) -> Iterator[Cloud]:
    """Connect to a migration's project, as its deployer if it has one."""
    # That module builds on this one.
    from provisioner.cloud.deployer import cloud_for

    with open_target(migration.target) as target, errors.explained():
        yield cloud_for(target, migration)
