"""Says how a live subscription delivers its messages."""

from google import pubsub_v1 as pubsub

from pubsub_policies.model import Delivery


def delivery_of(live: pubsub.Subscription) -> Delivery:
    raw = pubsub.Subscription.pb(live)
    if raw.push_config.push_endpoint:
        return "push"
    if raw.cloud_storage_config.bucket:
        return "cloud_storage"
    # The model has no kind for Bigtable. To the rules it is an export like BigQuery's.
    is_bigtable = any(field.name == "bigtable_config" for field, _ in raw.ListFields())
    if raw.bigquery_config.table or is_bigtable:
        return "bigquery"
    return "pull"
