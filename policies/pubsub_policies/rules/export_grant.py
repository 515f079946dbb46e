from collections.abc import Iterator

from ..context import Context
from ..model import Subscription
from ..rule import Verdict, rule
from ._needs import export_needs, judge_need, with_grant


@rule(
    "export-grant",
    "CKV_CDC_28",
    on="google_pubsub_subscription",
    over=lambda context: (export for export in context.estate.subscriptions if export.destination is not None),
    fix="Grant roles/bigquery.dataEditor on the table, or objectCreator and legacyBucketReader on the bucket.",
    plan_only=True,
)
def export_grant(subscription: Subscription, context: Context) -> Iterator[Verdict]:
    """Warns: no grant in the plan lets an export write to its table or bucket. Fails where the plan takes that away.

    Pub/Sub writes as its service agent, or as the export's own account. Without the grant nothing is delivered.
    """
    destination = subscription.destination
    for need in export_needs(subscription, context):
        verdict = judge_need(need, context)._replace(setting=f"{subscription.delivery}_config")
        if not isinstance(destination, str):
            yield verdict
        elif subscription.delivery == "cloud_storage":
            target = {"bucket": destination}
            yield with_grant(verdict, context, subscription, need, "storage_bucket", target, ("bucket", destination))
        else:
            target = dict(zip(("project", "dataset_id", "table_id"), destination.rsplit(".", 2), strict=False))
            yield with_grant(verdict, context, subscription, need, "bigquery_table", target, ("table", destination))
