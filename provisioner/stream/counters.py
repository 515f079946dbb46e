"""Words the end of a run as Wirekite does, in lines that operators already search their logs for."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core import exceptions

from provisioner.cloud.errors import FAILURES, blocked, explain, is_transient, message_of
from provisioner.errors import CannotFinish, Refused
from provisioner.formats import suggest
from provisioner.spec import Migration
from provisioner.stream.publisher import Stalled


def shutdown(submitted: int, delivered: int) -> str:
    """Return the closing line. It counts records, and an error is one that is not known to be delivered."""
    return f"QUEUE: shutdown (pubsub, submitted={submitted}, delivered={delivered}, errors={submitted - delivered})"


@contextmanager
def fatal_on_failure(migration: Migration) -> Iterator[None]:
    """Exit 1 where Pub/Sub said no, and 3 where it did not answer."""
    verify = f"{suggest.command('verify', migration)} looks for the cause."
    try:
        yield
    except Stalled as error:
        raise CannotFinish(f"FATAL: QUEUE stall detected: {error} {verify}") from error
    except FAILURES as error:
        if not isinstance(error, exceptions.GoogleAPICallError) or is_transient(error):
            raise CannotFinish(f"FATAL: QUEUE delivery failed: {explain(error)}") from error
        answer = message_of(error).rstrip(".")
        cause = blocked(answer) or f"{answer}. {verify}"
        raise Refused(f"FATAL: QUEUE delivery failed: {cause}") from error
