"""Builds a migration's whole stream through the API, as Terraform would but without its waits."""

import uuid
from contextlib import suppress

from google.api_core import exceptions
from google.iam.v1 import policy_pb2
from google.protobuf import json_format

from provisioner import spec
from provisioner.cloud import Cloud, desired, iam
from provisioner.spec import grants
from tests.alerts import built

_SET_POLICY = {
    "project": lambda name: ("POST", "cloudresourcemanager", f"v3/projects/{name}:setIamPolicy"),
    "account": lambda name: ("POST", "iam", f"{iam.account_path(name)}:setIamPolicy"),
    "table": lambda name: ("POST", "bigquery", f"{iam.table_path(name)}:setIamPolicy"),
    "key": lambda name: ("POST", "cloudkms", f"v1/{name}:setIamPolicy"),
}


def new_project():
    """An id that no other test on the same sandbox has."""
    return f"test-{uuid.uuid4().hex[:12]}"


def write(folder, text="", name="orders", project=None):
    """Write and load a sandbox spec, in a project of its own. `text` holds its other keys; PROJECT there is the id."""
    project = project or new_project()
    path = folder / "migrations" / f"{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    head = f"project: {project}\nregion: us-central1\ntarget: sandbox\n"
    path.write_text(head + text.replace("PROJECT", project), encoding="utf-8")
    return spec.load(str(path))


def build(target, migration):
    """Make the accounts, schema, topics, subscriptions, grants and alerts. Returns the operator's connection."""
    cloud = Cloud(target, migration.project, migration.region)
    create_account(cloud, migration.account.email, migration.spec.description)
    for subscription in migration.subscriptions:
        delivery = subscription.push or subscription.bigquery or subscription.cloud_storage
        if delivery and delivery.service_account:
            create_account(cloud, delivery.service_account)
        for member in subscription.consumers:
            if member.endswith(".iam.gserviceaccount.com"):
                create_account(cloud, member.removeprefix("serviceAccount:"))
    if schema := migration.schema:
        parent = f"projects/{migration.project}"
        cloud.call(cloud.schemas.create_schema, parent=parent, schema=desired.schema(schema), schema_id=schema.name)
    needed = grants.needed_grants(migration, agent(cloud))
    # Google checks the grants on keys, tables and buckets when what uses them is created.
    later = [needed_grant for needed_grant in needed if needed_grant.kind in ("topic", "subscription")]
    for needed_grant in needed:
        if needed_grant not in later:
            grant(cloud, needed_grant.kind, needed_grant.resource, needed_grant.role, needed_grant.member)
    for topic in migration.all_topics:
        cloud.publisher.create_topic(request=desired.topic(migration, topic))
    for subscription in migration.all_subscriptions:
        cloud.subscriber.create_subscription(request=desired.subscription(migration, subscription))
    for needed_grant in later:
        grant(cloud, needed_grant.kind, needed_grant.resource, needed_grant.role, needed_grant.member)
    if migration.spec.alerts is not None:
        built.create(cloud, migration)
    return cloud


def agent(cloud):
    """The member of the project's Pub/Sub service agent."""
    project = cloud.rest("GET", "cloudresourcemanager", f"v1/projects/{cloud.project}")
    return grants.service_agent(project["projectNumber"])


def create_account(cloud, email, description=""):
    name, _, domain = email.partition("@")
    body = {"accountId": name, "serviceAccount": {"description": description}}
    with suppress(exceptions.Conflict):
        cloud.rest("POST", "iam", f"v1/projects/{domain.partition('.')[0]}/serviceAccounts", body, retry=False)


def set_policy(cloud, kind, resource, policy):
    if kind in ("topic", "subscription"):
        message = json_format.ParseDict(policy, policy_pb2.Policy())
        cloud.call(cloud.publisher.set_iam_policy, resource=resource, policy=message)
    elif kind == "bucket":
        cloud.rest("PUT", "storage", f"storage/v1/b/{resource}/iam", policy)
    else:
        cloud.rest(*_SET_POLICY[kind](resource), {"policy": policy})


def grant(cloud, kind, resource, role, member, **more):
    """`kind` and `resource` are as in `iam.get_policy`. `more` goes into the binding, as a `condition` does."""
    policy = iam.get_policy(cloud, kind, resource)
    policy.setdefault("bindings", []).append({"role": role, "members": [member], **more})
    set_policy(cloud, kind, resource, {**policy, "version": 3} if more else policy)


def revoke(cloud, kind, resource, role, member):
    policy = iam.get_policy(cloud, kind, resource)
    holding = [
        binding for binding in policy.get("bindings", ()) if binding["role"] == role and member in binding["members"]
    ]
    assert holding, f"{member} has no {role} on {resource}"
    for binding in holding:
        binding["members"].remove(member)
    set_policy(
        cloud, kind, resource, {**policy, "bindings": [binding for binding in policy["bindings"] if binding["members"]]}
    )
