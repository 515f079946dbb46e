"""Every field of Google's messages is compared, or is listed with a reason."""

from datetime import timedelta

import pytest
from google import pubsub_v1 as pubsub

from provisioner.verify.checks import settings

pytestmark = pytest.mark.fast
PUSH = {"push_endpoint": "https://example.com/in"}
# Blocks that say what leaving them out says.
DEFAULTS = {"push_config.pubsub_wrapper", "cloud_storage_config.text_config"}


def leaves(descriptor, path=()):
    for field in descriptor.fields:
        inner = field.message_type
        if inner and inner.fields and not field.is_repeated and inner.name != "Duration":
            yield from leaves(inner, (*path, field))
        else:
            yield (*path, field)


def change(raw, field):
    value = getattr(raw, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        value["team"] = "changed"
    elif field.is_repeated:
        value.add() if field.message_type else value.append("changed")
    elif field.message_type:
        value.FromSeconds(77) if field.message_type.name == "Duration" else value.SetInParent()
    else:
        setattr(raw, field.name, {str: "changed", bytes: b"changed"}.get(type(value), 1))


@pytest.mark.parametrize(
    "wanted",
    [
        pubsub.Topic(labels={"team": "data"}, message_storage_policy={"allowed_persistence_regions": ["us-east1"]}),
        pubsub.Subscription(
            labels={"team": "data"}, push_config=PUSH, bigquery_config={"table": "a"}, cloud_storage_config={}
        ),
    ],
)
def test_a_change_to_any_field_is_seen_unless_it_is_listed(wanted):
    kind = type(wanted)
    for path in leaves(kind.pb().DESCRIPTOR):
        live = kind(wanted)
        raw = kind.pb(live)
        for block in path[:-1]:
            raw = getattr(raw, block.name)
        change(raw, path[-1])
        names = [field.name for field in path]
        found = settings.differences(live, wanted)
        if ".".join(names) in DEFAULTS or settings.IGNORED.keys() & set(names):
            assert all(difference.setting in ".".join(names[:-1]) for difference in found), names
        else:
            assert [difference.setting.partition(".")[0] for difference in found] == names[:1], names
            assert found[0].live != found[0].wanted, names


def test_only_fields_that_exist_are_listed():
    kinds = (pubsub.Topic, pubsub.Subscription)
    assert settings.IGNORED.keys() <= {f.name for kind in kinds for path in leaves(kind.pb().DESCRIPTOR) for f in path}


def test_a_field_newer_than_the_library_is_found_at_any_depth():
    field_99_is_1 = b"\x98\x06\x01"
    live = pubsub.Subscription.deserialize(field_99_is_1)
    live.retry_policy = pubsub.RetryPolicy.deserialize(field_99_is_1)
    assert settings.newer_fields(live) == {"Subscription.99", "RetryPolicy.99"}


def test_what_google_or_other_people_add_is_no_difference():
    wanted = pubsub.Subscription(bigquery_config={"table": "p.d.t"}, retry_policy={"minimum_backoff": timedelta(0)})
    live = pubsub.Subscription(
        labels={"cost-centre": "7"},
        push_config={"attributes": {"x-goog-version": "v1"}},
        bigquery_config={"table": "p:d.t", "state": "ACTIVE"},
        retry_policy={},
    )
    assert settings.differences(live, wanted) == []
    filled_in = pubsub.Topic(message_storage_policy={"allowed_persistence_regions": ["us-east1"]})
    assert settings.differences(filled_in, pubsub.Topic()) == []


def test_a_duration_has_one_form_inside_a_block_too():
    half_hour = timedelta(minutes=30)
    live = pubsub.Subscription(message_retention_duration=half_hour, cloud_storage_config={"max_duration": half_hour})
    assert [difference.live for difference in settings.differences(live, pubsub.Subscription())] == [
        "{max_duration: 30m}",
        "30m",
    ]


def test_no_expiration_policy_is_not_never():
    (difference,) = settings.differences(pubsub.Subscription(), pubsub.Subscription(expiration_policy={}))
    assert ("31d" in difference.live, difference.wanted) == (True, "never")
