"""Finds the planned deletions that would harm someone else."""

from collections.abc import Iterator

from provisioner.cloud import Cloud
from provisioner.engine import changes as planned
from provisioner.engine.changes import Change
from provisioner.engine.render import OUR_ACCOUNT
from provisioner.spec import Migration
from provisioner.spec.grants import needed_grants


def released(cloud: Cloud, migration: Migration | None, changes: list[Change]) -> dict[str, str]:
    """Address to reason, for what must leave the state undeleted. `migration` is None when it is being destroyed."""
    going = [one for one in changes if one.action in ("delete", "replace")]
    kept = {}
    for one in going:
        if one.type == planned.ACCOUNT and not (one.before["display_name"] or "").endswith(OUR_ACCOUNT):
            kept[one.address] = f"account {one.before['email']} stays: we did not create it"
        elif one.type == planned.ACCOUNT and migration and migration.account.email == one.before["email"]:
            kept[one.address] = f"account {one.before['email']} stays: the spec still uses it"
        elif one.type == planned.API:
            kept[one.address] = f"{one.title} stays on"
    # Every stream in a project has the same service agent, so its grant on a key, say, may serve others too.
    shared = {one.address: (one, used) for one in going if (used := _granted_to_agent(one.before))}
    shared = {address: (one, used) for address, (one, used) in shared.items() if used != _granted_to_agent(one.after)}
    if shared:
        in_use = set(_used_by_others(cloud, changes))
        in_use |= {grant.resource for grant in needed_grants(migration, "") if not grant.member} if migration else set()
        for address, (one, used) in shared.items():
            if used in in_use:
                kept[address] = f"{one.before['role']} on {used} stays: Pub/Sub still needs it for something else"
    return kept


def _granted_to_agent(grant: dict[str, str]) -> str | None:
    """The key, bucket, table or account, named as the spec names it."""
    if "@gcp-sa-pubsub." not in grant.get("member", ""):
        return None
    if "table_id" in grant:
        return ".".join([grant["project"], grant["dataset_id"], grant["table_id"].rpartition("/")[2]])
    return grant.get("crypto_key_id") or (grant.get("bucket") or grant.get("service_account_id", "")).rpartition("/")[2]


def _used_by_others(cloud: Cloud, changes: list[Change]) -> Iterator[str]:
    ours = {one.before.get("id") for one in changes}
    project = f"projects/{cloud.project}"
    for topic in cloud.call(cloud.publisher.list_topics, project=project):
        if topic.name not in ours:
            yield topic.kms_key_name
    for one in cloud.call(cloud.subscriber.list_subscriptions, project=project):
        if one.name not in ours:
            yield one.push_config.oidc_token.service_account_email
            yield one.bigquery_config.table.replace(":", ".")
            yield one.cloud_storage_config.bucket
