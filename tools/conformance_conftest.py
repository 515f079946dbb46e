"""The conftest of Google's system tests. It changes only where the clients connect, and who they are by default."""

import functools
import os
from types import SimpleNamespace

import google.auth
import grpc
from google.api_core import grpc_helpers
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials
from google.pubsub_v1.services.publisher.transports import PublisherRestTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberRestTransport


class Authorizing(grpc.UnaryUnaryClientInterceptor, grpc.StreamStreamClientInterceptor):
    """gRPC attaches credentials only over TLS, so this sends each client's own as plain metadata."""

    def __init__(self, credentials):
        self.credentials = credentials

    def intercept_unary_unary(self, continuation, details, request):
        headers = {}
        self.credentials.before_request(Request(), "POST", "", headers)
        metadata = [*(details.metadata or ()), ("authorization", headers["authorization"])]
        return continuation(SimpleNamespace(**details._asdict() | {"metadata": metadata}), request)

    intercept_stream_stream = intercept_unary_unary


def create_channel(target, credentials, options=(), default_host=None, **_):
    if hasattr(credentials, "_create_self_signed_jwt"):
        credentials = credentials.with_scopes(["https://www.googleapis.com/auth/pubsub"])
        credentials._create_self_signed_jwt(f"https://{default_host}/")
    return grpc.intercept_channel(grpc.insecure_channel(os.environ["SANDBOX_GRPC"], options), Authorizing(credentials))


def at_the_sandbox(initialize):
    @functools.wraps(initialize)
    def wrapper(self, **settings):
        initialize(self, **settings | {"host": os.environ["SANDBOX_REST"]})

    return wrapper


def operator(*_, **__):
    return Credentials(os.environ["GOOGLE_OAUTH_ACCESS_TOKEN"]), os.environ["GOOGLE_CLOUD_PROJECT"]


google.auth.default = operator
grpc_helpers.create_channel = create_channel
for transport in (PublisherRestTransport, SubscriberRestTransport):
    transport.__init__ = at_the_sandbox(transport.__init__)
