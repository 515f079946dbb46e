"""Ways to break a stream, one thing at a time and through the API, with what `verify` must then say."""

from collections.abc import Callable
from dataclasses import dataclass

from provisioner.cloud import desired, iam
from pubsub_policies.paths import short_id
from pubsub_policies.roles import TOKEN_CREATOR
from tests import streams
from tests.verify.conftest import FULL

PUBLISHER, SUBSCRIBER, VIEWER, EDITOR, ADMIN = (
    f"roles/pubsub.{name}" for name in ("publisher", "subscriber", "viewer", "editor", "admin")
)


@dataclass(frozen=True)
class Breakage:
    do: Callable
    rule: str
    # Parts of the finding's message and of its fix.
    says: str
    fix: str = "provisioner provision"
    spec: str = ""


def recreate(live, **changes):
    """Make the reader again with other settings, and give it back its grants and labels."""
    cloud, policy = live.cloud, iam.get_policy(live.cloud, "subscription", live.reader)
    message = desired.subscription(live.migration, live.migration.subscription(short_id(live.reader)))
    labels = cloud.call(cloud.subscriber.get_subscription, subscription=live.reader).labels
    for name, value in {"labels": dict(labels), **changes}.items():
        setattr(message, name, value)
    delete(live, live.reader)
    cloud.subscriber.create_subscription(request=message)
    iam.add_grants(cloud, live.reader, iam.grants_in(policy))


def relabel(live, path, **changes):
    labels = live.sandbox.request("GET", f"pubsub/v1/{path}")["labels"] | changes
    live.patch(path, labels={key: value for key, value in labels.items() if value})


def delete(live, path):
    live.sandbox.request("DELETE", f"pubsub/v1/{path}")


def other(live, kind):
    """A topic, subscription or account of someone else's."""
    if kind == "account":
        streams.create_account(live.cloud, email := f"payroll@{live.project}.iam.gserviceaccount.com")
        return email
    path = f"projects/{live.project}/{kind}s/payroll"
    live.sandbox.request("PUT", f"pubsub/v1/{path}", {} if kind == "topic" else {"topic": other(live, "topic")})
    return path


def remake_topic(live):
    delete(live, live.topic)
    live.cloud.publisher.create_topic(request=desired.topic(live.migration, live.migration.topics[0]))


def delete_account(live):
    live.cloud.rest("DELETE", "iam", iam.account_path(live.email))


def remake_account(live):
    delete_account(live)
    streams.create_account(live.cloud, live.email)


def custom_role(live, *permissions):
    body = {"roleId": "helper", "role": {"includedPermissions": permissions}}
    return live.cloud.rest("POST", "iam", f"v1/projects/{live.project}/roles", body)["name"]


def misplace_subscriber(live):
    live.revoke("subscription", live.reader, SUBSCRIBER)
    live.grant("topic", live.topic, SUBSCRIBER)


def commit_revision(live):
    schema = desired.schema(live.migration.schema)
    schema.definition = schema.definition.replace("}]}", '}, {"name": "more", "type": "int", "default": 0}]}')
    live.cloud.call(live.cloud.schemas.commit_schema, name=schema.name, schema=schema)


def alert(live, kind):
    policies = live.cloud.pages("monitoring", f"v3/projects/{live.project}/alertPolicies", "alertPolicies")
    return next(f"v3/{policy['name']}" for policy in policies if policy["userLabels"]["alert"] == kind)


def edit_alert(live, kind, field, value):
    live.cloud.rest("PATCH", "monitoring", alert(live, kind), {field: value}, {"updateMask": field})


def delete_dashboard(live):
    (board,) = live.cloud.pages("monitoring", f"v1/projects/{live.project}/dashboards", "dashboards")
    live.cloud.rest("DELETE", "monitoring", f"v1/{board['name']}")


def setting(where, says, rule="drift", spec="", fix="provisioner provision", **fields):
    def do(live):
        live.patch({"topic": live.topic, "reader": live.reader}.get(where) or live.path(where), **fields)

    return Breakage(do, rule, says, fix, spec)


def lost(kind, where, role, says, member=None, rule="permission", spec=FULL):
    """`where` takes the stream and gives the resource."""

    def do(live):
        live.revoke(kind, where(live), role, streams.agent(live.cloud) if member == "agent" else member)

    return Breakage(do, rule, says, spec=spec)


def extra(kind, role, rule="excess-permission", member=None, where=None, **more):
    def do(live):
        own = {"topic": live.topic, "subscription": live.reader, "project": live.project, "account": live.email}
        name = role(live) if callable(role) else role
        live.grant(kind, where(live, kind) if where else own[kind], name, member, **more)

    return Breakage(do, rule, "roles/helper" if callable(role) else role, "remove-iam-policy-binding")


def topic(live):
    return live.topic


def reader(live):
    return live.reader


def search(live):
    return live.path("search")


def bucket(live):
    return f"{live.project}-archive"


def table(live):
    return f"{live.project}.cdc.orders"


def dead_letters(live):
    return live.migration.subscription("search-dead-letter").topic.path


SETTINGS = {
    "exactly-once off": setting("reader", "twice", "exactly-once", enableExactlyOnceDelivery=False),
    "ack deadline too short": setting("reader", "10s", "ack-deadline", ackDeadlineSeconds=10),
    "ack deadline longer": setting("search", "ack_deadline_seconds is 120s", spec=FULL, ackDeadlineSeconds=120),
    "retention too short": setting("reader", "1h", "retention", messageRetentionDuration="3600s"),
    "expires": setting("reader", "31d", "expiry", expirationPolicy={"ttl": "2678400s"}),
    "label gone": Breakage(
        lambda live: relabel(live, live.reader, migration=None), "drift", "labels.migration is none"
    ),
    "retry added": setting(
        "reader", "retry_policy is {minimum_backoff: 5s, maximum_backoff: 600s}", retryPolicy={"minimumBackoff": "5s"}
    ),
    "retry gone": setting("search", "retry_policy is none", spec=FULL, retryPolicy=None),
    "dead letters off": setting("search", "dead_letter_policy is none", spec=FULL, deadLetterPolicy=None),
    "push redirected": setting(
        "webhook", "else.example", spec=FULL, pushConfig={"pushEndpoint": "https://else.example"}
    ),
    "export turned to pull": setting("warehouse", "bigquery_config is none", spec=FULL, bigqueryConfig=None),
    "topic label changed": Breakage(
        lambda live: relabel(live, live.topic, team="ops"), "drift", 'team is "ops"', spec=FULL
    ),
    "topic retention gone": setting(
        "topic", "message_retention_duration is none", spec=FULL, messageRetentionDuration=None
    ),
    "regions widened": setting(
        "topic", "asia", spec=FULL, messageStoragePolicy={"allowedPersistenceRegions": ["us-central1", "asia-east1"]}
    ),
    "key gone": setting("topic", "kms_key_name is none", spec=FULL, kmsKeyName=""),
    "schema off": setting("topic", "schema_settings is none", spec=FULL, schemaSettings=None),
    "schema revised": Breakage(commit_revision, "drift", "newest revision", spec=FULL),
    "alert deleted": Breakage(
        lambda live: live.cloud.rest("DELETE", "monitoring", alert(live, "dead-letters")),
        "missing",
        "dead-letters alert does not exist",
        spec=FULL,
    ),
    "alert disabled": Breakage(
        lambda live: edit_alert(live, "oldest-unacked", "enabled", False), "drift", "is disabled", spec=FULL
    ),
    "alert silenced": Breakage(
        lambda live: edit_alert(live, "publish-errors", "notificationChannels", []), "drift", "no channel", spec=FULL
    ),
    "dashboard deleted": Breakage(delete_dashboard, "missing", "dashboard", spec=FULL),
}

GRANTS = {
    "no publisher": lost("topic", topic, PUBLISHER, "FATAL: QUEUE delivery failed", spec=""),
    "no viewer on the topic": lost("topic", topic, VIEWER, "exists check: permission denied", spec=""),
    "no subscriber": lost("subscription", reader, SUBSCRIBER, "pubsub.subscriptions.consume", spec=""),
    "no viewer on the subscription": lost("subscription", reader, VIEWER, "User not authorized", spec=""),
    "no editor": lost("subscription", reader, EDITOR, EDITOR),
    "group lacks subscriber": lost("subscription", search, SUBSCRIBER, "group:search", "group:search@example.com"),
    "group lacks viewer": lost(
        "subscription", search, VIEWER, "group:search", "group:search@example.com", "subscriber-needs-viewer"
    ),
    "no impersonator": lost(
        "account", lambda live: live.email, TOKEN_CREATOR, "platform", "group:platform@example.com"
    ),
    "agent cannot sign pushes": lost("account", lambda live: live.email, TOKEN_CREATOR, "sign push", "agent"),
    "agent cannot forward": lost("topic", dead_letters, PUBLISHER, PUBLISHER, "agent", "dead-letter-grants"),
    "agent cannot ack": lost("subscription", search, SUBSCRIBER, SUBSCRIBER, "agent", "dead-letter-grants"),
    "agent cannot encrypt": lost(
        "key",
        lambda live: live.migration.spec.topic.kms_key,
        "roles/cloudkms.cryptoKeyEncrypterDecrypter",
        "Encr",
        "agent",
    ),
    "agent cannot write rows": lost("table", table, "roles/bigquery.dataEditor", "bigquery.dataEditor", "agent"),
    "agent cannot write files": lost("bucket", bucket, "roles/storage.objectCreator", "objectCreator", "agent"),
    "agent cannot see the bucket": lost("bucket", bucket, "roles/storage.legacyBucketReader", "BucketReader", "agent"),
}

STRUCTURE = {
    "ordering off": Breakage(
        lambda live: recreate(live, enable_message_ordering=False), "ordering", "out of order", "provisioner replace"
    ),
    "filter added": Breakage(
        lambda live: recreate(live, filter="attributes:x"), "drift", 'filter is "attributes:x"', "provisioner replace"
    ),
    "retention longer": setting("reader", "is 7d", fix="--confirm orders-reader", messageRetentionDuration="604800s"),
    "topic retention added": setting("topic", "is 7d", fix="--confirm orders`", messageRetentionDuration="604800s"),
    "topic missing": Breakage(lambda live: delete(live, live.topic), "missing", "the topic does not exist"),
    "topic made again": Breakage(remake_topic, "orphaned", "_deleted-topic_", "--confirm orders-reader"),
    "subscription missing": Breakage(lambda live: delete(live, live.reader), "missing", "Resource not found"),
    "subscription detached": Breakage(
        lambda live: live.sandbox.request("POST", f"pubsub/v1/{live.reader}:detach"), "missing", "detached"
    ),
    "subscription on another topic": Breakage(
        lambda live: recreate(live, topic=other(live, "topic")), "orphaned", "payroll", "--confirm orders-reader"
    ),
    "dead-letter reader missing": Breakage(
        lambda live: delete(live, live.path("search-dead-letter")), "dead-letter-reader", "are lost", spec=FULL
    ),
    "account deleted": Breakage(delete_account, "missing", "the account does not exist"),
    "account made again": Breakage(remake_account, "permission", "a deleted account of the same name"),
    "role on the wrong resource": Breakage(misplace_subscriber, "permission", f"lacks {SUBSCRIBER}"),
}

BY_GCLOUD = {
    "editor on the topic": extra("topic", EDITOR),
    "admin on the topic": extra("topic", ADMIN, "excess-role"),
    "subscriber on the topic": extra("topic", SUBSCRIBER),
    "editor without drain": extra("subscription", EDITOR),
    "admin on the subscription": extra("subscription", ADMIN),
    "publisher on another topic": extra("topic", PUBLISHER, where=other),
    "subscriber on another subscription": extra("subscription", SUBSCRIBER, where=other),
    "viewer on the project": extra("project", VIEWER),
    "publisher on the project": extra("project", PUBLISHER),
    "editor on the project": extra("project", EDITOR, "project-wide-role"),
    "basic viewer": extra("project", "roles/viewer"),
    "basic editor": extra("project", "roles/editor"),
    "basic owner": extra("project", "roles/owner"),
    "can grant itself roles": extra("project", "roles/resourcemanager.projectIamAdmin"),
    "can become other accounts": extra("project", TOKEN_CREATOR),
    "can become one other account": extra("account", TOKEN_CREATOR, where=other),
    "can make another account's keys": extra("account", "roles/iam.serviceAccountKeyAdmin", where=other),
    "custom role": extra("project", lambda live: custom_role(live, "pubsub.topics.delete")),
    "conditional role": extra("project", "roles/editor", condition={"title": "later", "expression": "false"}),
    "public topic": extra("topic", PUBLISHER, "public-access", "allUsers"),
    "public subscription": extra("subscription", SUBSCRIBER, "public-access", "allAuthenticatedUsers"),
    "public account": extra("account", TOKEN_CREATOR, "public-access", "allUsers"),
    "account disabled": Breakage(
        lambda live: live.cloud.rest("POST", "iam", f"{iam.account_path(live.email)}:disable"),
        "missing",
        "disabled",
        "service-accounts enable",
    ),
    "API disabled": Breakage(lambda live: live.api("pubsub", "disable"), "missing", "is disabled", "services enable"),
}

BREAKAGES = SETTINGS | GRANTS | STRUCTURE | BY_GCLOUD
