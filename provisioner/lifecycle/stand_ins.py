"""A rehearsal lacks the accounts and topics that a spec only names, so it makes stand-ins for them."""

from contextlib import suppress

from google.api_core import exceptions

from provisioner import progress
from provisioner.engine.workspace import record_in
from provisioner.lifecycle.context import Job
from pubsub_policies import paths


def make(job: Job) -> None:
    migration = job.migration
    if not job.target.rehearsal or record_in(job.workspace.folder):
        return
    for subscription in migration.one_for_each_key:
        delivery = subscription.push or subscription.bigquery or subscription.cloud_storage
        if delivery and delivery.service_account and delivery.service_account != migration.account.email:
            job.target.stand_in(delivery.service_account)

    # A spec that is written for the sandbox names things in the sandbox, and their absence is a real fault.
    if migration.spec.target == job.target.name:
        return
    if not migration.account.managed:
        job.target.stand_in(migration.account.email)
    made_by_this_run: set[str] = set()
    for other in job.run.migrations:
        made_by_this_run.update(topic.path for topic in other.all_topics)
    for topic in migration.topics:
        if topic.path not in made_by_this_run:
            _topic(job, topic.path, with_reader=False)
    for subscription in migration.one_for_each_key:
        if subscription.dead_letter and subscription.dead_letter.topic_path not in made_by_this_run:
            _topic(job, subscription.dead_letter.topic_path, with_reader=True)


def _topic(job: Job, path: str, with_reader: bool) -> None:
    cloud = job.cloud
    with suppress(exceptions.Conflict):
        cloud.call(cloud.publisher.create_topic, name=path)
        if with_reader:
            reader = paths.subscription(paths.project_id_of(path), paths.short_id(path))
            cloud.call(cloud.subscriber.create_subscription, name=reader, topic=path, expiration_policy={})
        progress.say(f"Made a stand-in for {path}, which must exist already on Google Cloud")
