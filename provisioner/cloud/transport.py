"""Opens connections. A target has one gRPC channel for each address and one HTTP pool, shared by every identity."""

import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import grpc
from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession, Request
from requests.adapters import HTTPAdapter

from provisioner import progress
from provisioner.cloud.expected import Expected
from provisioner.target import Target
from pubsub_policies import paths

CALL_SECONDS = 30
# Pub/Sub allows 6,000 admin calls a minute. The rest are left for whoever else works in the project.
ADMIN_CALLS_A_MINUTE = 5800
# A quota counts the calls of a minute. The extra second allows for calls that arrive late.
_QUOTA_SECONDS = 61
_NOTICEABLE_SECONDS = 5

# These are the values that Google's generated transports use.
_OPTIONS = (
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_metadata_size", 4 * 1024 * 1024),
    ("grpc.keepalive_time_ms", 30_000),
)
_DATA_METHODS = ("/Publish", "/Pull", "/Acknowledge", "/ModifyAckDeadline")


class Pace:
    """Holds calls back, so that no minute has more than a quota allows."""

    def __init__(self, calls_a_minute: int) -> None:
        self._calls_a_minute = calls_a_minute
        # These are the times at which the latest calls were let through, or will be.
        self._times: deque[float] = deque()
        self._quiet_until = float("-inf")
        self._lock = threading.Lock()

    def count(self, calls: int) -> None:
        """Count calls that another process has just made, so that ours leave room for them."""
        with self._lock:
            self._times.extend([time.monotonic()] * calls)

    def wait(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = now
            while len(self._times) >= self._calls_a_minute:
                turn = max(turn, self._times.popleft() + _QUOTA_SECONDS)
            self._times.append(turn)
            if turn - now > _NOTICEABLE_SECONDS and now >= self._quiet_until:
                self._quiet_until = turn
                progress.say(f"Waiting {turn - now:.0f} s, to stay within Google's quota of calls a minute.")
        if turn > now:
            time.sleep(turn - now)


# The lock is re-entrant, because an account's token is minted with the operator's.
_refreshing = threading.RLock()


def freshen(credentials: Credentials) -> None:
    """google-auth takes no lock, so without this every concurrent call would fetch a token of its own."""
    if not credentials.valid:
        with _refreshing:
            if not credentials.valid:
                # The Request must be unwrapped, since google-auth may add a metadata certificate to its session.
                credentials.refresh(Request())


def session(target: Target, credentials: Credentials) -> AuthorizedSession:
    pool = target.shared.get("http", partial(HTTPAdapter, pool_connections=16, pool_maxsize=64))
    authorised = AuthorizedSession(credentials)
    for scheme in ("http://", "https://"):
        authorised.mount(scheme, pool)
    return authorised


class Minted(Credentials):
    """Gets tokens from a function. google-auth's own account credentials would also call fixed Google addresses."""

    def __init__(self, mint: Callable[[], tuple[str, datetime | None]], email: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._mint = mint
        self.service_account_email = email
        # This comes at once, so that failing to become the account is never mistaken for a denial of the account.
        self.refresh(None)

    def refresh(self, request: object) -> None:
        self.token, self.expiry = self._mint()


class _Authorise(grpc.UnaryUnaryClientInterceptor):
    """Adds the token and quota project to each call. gRPC's own call credentials work only over TLS."""

    def __init__(self, credentials: Credentials, address: str, pace: Pace) -> None:
        self._pace = pace
        self._credentials = credentials
        self._url = f"https://{address}"
        self._request = Request()

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        if not client_call_details.method.endswith(_DATA_METHODS):
            self._pace.wait()
        freshen(self._credentials)
        headers: dict[str, str] = {}
        self._credentials.before_request(self._request, client_call_details.method, self._url, headers)
        metadata = [*(client_call_details.metadata or ()), *headers.items()]
        return continuation(client_call_details._replace(metadata=metadata), request)


def _connect(address: str, tls: bool) -> grpc.Channel:
    if tls:
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(), _OPTIONS)
    return grpc.insecure_channel(address, _OPTIONS)


def expected(target: Target) -> Expected:
    return target.shared.get("expected", Expected)


def _charged_project(credentials: Credentials, project: str) -> str:
    """Google charges a call to the caller's own project, if the credentials have one, whichever project it reads."""
    if credentials.quota_project_id:
        return str(credentials.quota_project_id)
    if email := getattr(credentials, "service_account_email", None):
        return paths.account_project(email) or str(email)
    return project


def admin_pace(target: Target, credentials: Credentials, project: str) -> Pace:
    """Return the pace that is shared by all of a run's Pub/Sub admin calls which are charged alike."""
    return target.shared.get(("pace", _charged_project(credentials, project)), partial(Pace, ADMIN_CALLS_A_MINUTE))


def channel(target: Target, region: str | None, credentials: Credentials, pace: Pace) -> grpc.Channel:
    address = target.pubsub_address(region)
    connection = target.shared.get(("channel", address), partial(_connect, address, target.tls))
    return grpc.intercept_channel(connection, expected(target), _Authorise(credentials, address, pace))
