"""Our labels: other tools replace them, resources run out of room, and release 0.2.0 wrote others."""

import pytest

from provisioner.cloud import labels
from provisioner.errors import CannotFinish
from provisioner.spec.migration import digest
from provisioner.watch import recording
from pubsub_policies.units import DAY, HOUR
from tests.stream.stage import changes
from tests.watch.steps import (
    NAME,
    delete,
    follow_the_fix,
    labels_of,
    recreate,
    seek,
    seeks_made,
    verdict,
    waiting,
)

FULL = {f"label-{number}": "x" for number in range(64)}


@pytest.mark.parametrize("replacement", [{}, {"owner": "another-tool"}, FULL])
def test_replaced_labels_are_no_gap_and_neither_cost_a_change_nor_bring_one_back(provisioned, replacement):
    stage = provisioned("topic: {retention: 1h}\nsubscriptions: {reader: {retention: 7d}}")
    stage.publish(changes(5))
    stage.run("drain", "--confirm", NAME)
    stage.publish(changes(50))
    stage.advance(5 * HOUR)
    stage.update("subscription", labels=replacement)
    stage.update("topic", labels=replacement)
    assert verdict(stage) == {"pass"}
    stage.provision(in_state=[stage.subscription.path])
    assert (verdict(stage), stage.unacked(), seeks_made(stage)) == ({"pass"}, 50, 1)
    assert not recording.has_work(stage.inspect())


def test_replaced_labels_neither_clear_an_open_gap_nor_bring_back_an_accepted_one(provisioned):
    stage = provisioned()
    waiting(stage)
    seek(stage)
    stage.advance(HOUR)
    stage.provision()
    with_the_gap = labels_of(stage)
    stage.advance(50 * DAY)
    stage.update("subscription", labels={})
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)
    for replacement in ({}, with_the_gap):
        stage.update("subscription", labels=replacement)
        assert verdict(stage) == {"pass"}


def test_at_64_labels_a_drain_works_and_a_gap_can_be_accepted(provisioned):
    stage = provisioned()
    waiting(stage)
    recreate(stage)
    stage.update("subscription", labels=FULL)
    stage.run("drain", "--confirm", NAME)
    follow_the_fix(stage)
    assert labels_of(stage) == FULL
    with pytest.raises(CannotFinish, match="Remove one of its labels"):
        labels.update(stage.cloud, stage.subscription.path, {"more": "x"})


def test_a_topic_needs_one_label_however_many_subscriptions_it_has(provisioned):
    own = ", ".join(f"label-{number}: x" for number in range(54))
    keys = ", ".join(f"key{number}: {{}}" for number in range(64))
    stage = provisioned(f"labels: {{{own}}}\nsubscriptions: {{{keys}}}")
    topic = stage.cloud.publisher.get_topic(topic=stage.migration.topics[0].path)
    assert list(labels.history_labels(topic.labels)) == [labels.RETAINS]
    assert verdict(stage) == {"pass"}


def test_a_write_keeps_a_label_that_was_set_after_the_inspection(provisioned):
    stage = provisioned()
    recreate(stage)
    stage.provision(apply=lambda: stage.update("subscription", labels={"team": "data"}))
    assert labels_of(stage)["team"] == "data"


def test_the_longest_values_fit_a_label_and_read_back():
    late = 9_999_999_999
    gap = labels.Gap("orphaned", late, late, late)
    checkpoint = labels.Checkpoint(late, 31 * DAY, late, late, "cloud_storage", "abcdef", (late,) * 4, gap)
    assert max(map(len, checkpoint.as_labels().values())) <= 63
    assert labels.checkpoint(checkpoint.as_labels()) == checkpoint


def test_a_gap_label_that_was_edited_by_hand_still_counts(provisioned):
    stage = provisioned()
    stage.update("subscription", labels={**labels_of(stage), labels.GAP: "who-knows"})
    assert verdict(stage) == {"fail"}
    follow_the_fix(stage)


def test_the_labels_of_0_2_0_count_and_provision_removes_those_that_it_no_longer_needs(make):
    stage = make()
    created = int(stage.cloud.now())
    waiting(stage)
    drained = int(stage.cloud.now())
    old = {labels.WATCH: f"{created}-{DAY}-{created}", "provisioner-moves": f"0-{drained}"}
    stage.update("subscription", labels={**labels_of(stage), **old})
    stage.update("topic", labels={"provisioner-readers-0": digest(stage.subscription.path)})
    seek(stage)
    stage.advance(HOUR)
    assert verdict(stage) == {"pass"}
    stage.provision()
    topic = stage.cloud.publisher.get_topic(topic=stage.migration.topics[0].path)
    assert [*labels.history_labels(labels_of(stage)), *topic.labels] == [labels.WATCH, labels.RETAINS]
    assert verdict(stage) == {"pass"}


def test_a_subscription_that_0_2_0_listed_on_its_topic_is_missed_without_any_log(make):
    stage = make()
    stage.update("topic", labels={"provisioner-readers-0": digest(stage.subscription.path)})
    delete(stage)
    stage.advance(401 * DAY)
    assert verdict(stage) == {"fail"}
