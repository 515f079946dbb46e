"""What the tests of gaps do to a stream, and ask of it."""

import re
import shlex
from datetime import UTC, datetime

from provisioner import watch
from provisioner.cloud import audit_log, desired
from provisioner.stream.reader import Reader
from provisioner.watch.evidence import is_broken
from pubsub_policies.units import HOUR, MINUTE

NAME = "orders-reader"


def findings(stage, rule="stream-gap"):
    return [finding for finding in watch.findings(stage.readings(), stage.migration) if finding.rule == rule]


def verdict(stage, rule="stream-gap"):
    return {finding.status for finding in findings(stage, rule)}


def span(stage):
    (gap,) = findings(stage)
    return [datetime.fromisoformat(time).timestamp() for time in re.findall(r"\d{4}-\S+Z", gap.message)[:2]]


def commands_in(fix):
    """Return the arguments of each command that a fix prints, after `provisioner`."""
    return [shlex.split(command) for command in re.findall(r"`provisioner ([^`]+)`", fix)]


def follow_the_fix(stage):
    """Run every command of the first open gap's fix, and check that the stream is green and stays so."""
    fix = next(finding.fix for finding in findings(stage) if finding.status in ("fail", "unknown"))
    for command, _, *options in commands_in(fix):
        if command == "provision":
            stage.provision(*options[1:], apply=lambda: repair(stage))
        elif command == "verify":
            stage.run(command, "--no-probe", *options)
        else:
            stage.run(command, *options)
    assert verdict(stage) == {"pass"}
    stage.advance(15 * MINUTE)
    assert verdict(stage) == {"pass"}


def as_terraform(stage, verb, path, body=None, action="apply"):
    """Make a call as our own Terraform does, whose user agent says so."""
    stage.cloud.rest(verb, "pubsub", f"v1/{path}", body, headers={"User-Agent": audit_log.user_agent(action)})


def repair(stage):
    """Do what an apply does for a stream that lacks some parts, or whose delivery was changed."""
    cloud, migration = stage.cloud, stage.migration
    for topic in migration.all_topics:
        if cloud.find(cloud.publisher.get_topic, topic=topic.path) is None:
            cloud.publisher.create_topic(desired.topic(migration, topic))
    for wanted in migration.all_subscriptions:
        live = cloud.find(cloud.subscriber.get_subscription, subscription=wanted.path)
        if live and is_broken(live):
            as_terraform(stage, "DELETE", wanted.path)
        if live is None or is_broken(live):
            create(stage, wanted)
        elif wanted.delivery == "pull" and not wanted.dead_letter:
            as_terraform(stage, "PATCH", wanted.path, {"subscription": {}, "updateMask": "pushConfig,deadLetterPolicy"})


def delete(stage, wanted=None):
    stage.cloud.subscriber.delete_subscription(subscription=(wanted or stage.subscription).path)


def delete_topic(stage):
    stage.cloud.publisher.delete_topic(topic=stage.migration.topics[0].path)


def create(stage, wanted=None):
    stage.cloud.subscriber.create_subscription(desired.subscription(stage.migration, wanted or stage.subscription))


def recreate(stage):
    delete(stage)
    create(stage)


def seek(stage, ago=0):
    """Seek as someone else does."""
    moment = datetime.fromtimestamp(stage.cloud.now() - ago, UTC)
    stage.cloud.subscriber.seek({"subscription": stage.subscription.path, "time": moment})


def labels_of(stage):
    return dict(stage.cloud.subscriber.get_subscription(subscription=stage.subscription.path).labels)


def send(stage):
    """Publish one change, and return when."""
    stage.send((b"change", "key", {}))
    return stage.cloud.now()


def waiting(stage):
    """Leave a change waiting for two hours, with Monitoring as late as on Google. Return when it was published."""
    stage.switch(metric_delay=4 * MINUTE)
    stage.advance(HOUR)
    sent = send(stage)
    stage.advance(2 * HOUR)
    return sent


def run_a_consumer(stage, minutes, published, acked):
    """Publish and ack so many changes each minute."""
    reader, topic = Reader(stage.cloud, stage.subscription.path), stage.migration.topics[0].path
    for _ in range(minutes):
        if published:
            stage.cloud.publisher.publish(topic=topic, messages=[{"data": b"x", "ordering_key": "k"}] * published)
        if acked:
            reader.ack([delivery.ack_id for delivery in reader.pull(0, most=acked)])
        stage.advance(MINUTE)


def seeks_made(stage):
    return [call["method"] for call in stage.sandbox.calls(stage.project)].count("Seek")
