from collections.abc import Iterator

from ..context import Context
from ..iam import Name, agent_of, key_path
from ..model import Level, Topic, Unknown
from ..paths import project_of, short_id
from ..rule import Verdict, rule
from ._needs import Need, judge_need, with_grant

_USES_KEY = ("roles/cloudkms.cryptoKeyEncrypterDecrypter", "roles/cloudkms.cryptoOperator", "roles/owner")


@rule(
    "key-grant",
    "CKV_CDC_29",
    setting="kms_key_name",
    on="google_pubsub_topic",
    over=lambda context: context.estate.topics,
    fix="Grant the service agent roles/cloudkms.cryptoKeyEncrypterDecrypter on the key.",
    plan_only=True,
)
def key_grant(topic: Topic, context: Context) -> Iterator[Verdict]:
    """Warns: no grant in the plan lets the service agent use a topic's key. Fails where the plan takes that away.

    Without it nothing can be published or read. After a change of key, the backlog still needs the old one.
    """
    for key in context.keys_of(topic):
        need = _need(key, topic, context)
        verdict = judge_need(need, context)
        if key != topic.kms_key and verdict.status != "fail":
            # The old key's grant matters only if this plan takes it away.
            continue
        if isinstance(key, str):
            verdict = with_grant(verdict, context, topic, need, "kms_crypto_key", {"crypto_key_id": key}, ("key", key))
        yield verdict


def _need(key: Name, topic: Topic, context: Context) -> Need:
    places: list[tuple[Level, Name]] = [("key", Unknown()), ("key ring", Unknown()), ("project", Unknown())]
    if isinstance(key, str):
        path = key_path(key)
        places = [("key", path), ("key ring", path.rpartition("/")[0]), ("project", project_of(key) or Unknown())]
    effect = "nothing can be published or read"
    if key != topic.kms_key:
        effect = "the backlog, which is still encrypted under that key, cannot be read"
    agent = agent_of(topic.path, context.estate.project_numbers)
    return Need(agent, _USES_KEY, places, f"key {short_id(key)}", effect)
