"""The live reader fills every field of the model, or the rules would judge a default in place of the live value."""

from dataclasses import fields
from datetime import timedelta

import pytest
from google import pubsub_v1 as pubsub

from provisioner.verify.read import to_model
from pubsub_policies import model

pytestmark = pytest.mark.fast
TOPIC, DAY = "projects/p/topics/t", timedelta(days=1)
COMMON = {
    "labels": {"team": "data"},
    "message_retention_duration": DAY,
    "message_transforms": [{"javascript_udf": {"code": "x"}}],
}
# With every setting away from its default. Give a new field of the model its setting here.
EVERYTHING = to_model.build(
    [pubsub.Topic(name=TOPIC, kms_key_name="k", schema_settings={"schema": "s"}, **COMMON)],
    [
        pubsub.Subscription(
            name="projects/p/subscriptions/s",
            topic=TOPIC,
            enable_message_ordering=True,
            enable_exactly_once_delivery=True,
            ack_deadline_seconds=77,
            expiration_policy={"ttl": 2 * DAY},
            dead_letter_policy={"dead_letter_topic": "projects/p/topics/d"},
            retain_acked_messages=True,
            bigquery_config={"table": "p:d.t", "service_account_email": "a@p"},
            **COMMON,
        )
    ],
    {("topic", TOPIC): {"bindings": [{"role": "r", "members": ["m"], "condition": {"expression": "true"}}]}},
    attached={TOPIC: ("projects/q/subscriptions/s",)},
    roles={},
    numbers={},
)
ONLY_IN_A_PLAN = {model_field.name for model_field in fields(model.Resource)} | {"form", "partial", "through_local"}


@pytest.mark.parametrize(
    ("read", "default"),
    [
        (EVERYTHING.topics[0], model.Topic(path="")),
        (EVERYTHING.subscriptions[0], model.Subscription(path="", topic="")),
        (EVERYTHING.grants[0], model.Grant(level="project", path="", role="", member="")),
    ],
)
def test_no_field_is_left_at_its_default(read, default):
    left = {
        model_field.name
        for model_field in fields(read)
        if getattr(read, model_field.name) == getattr(default, model_field.name)
    }
    assert left - ONLY_IN_A_PLAN == set()
