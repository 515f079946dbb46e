"""The one meaning of --confirm."""

import pytest

from pubsub_policies.findings import Finding
from pubsub_policies.losses import accept_losses, is_confirmed, unused_confirmations

BILLING = "projects/acme-orders/subscriptions/orders-billing"
SEARCH = "projects/acme-orders/subscriptions/orders-search"


def edit(path, shared=""):
    return Finding("backlog-loss", "fail", path, "lost", confirm=shared or path)


def gap(path, shared=""):
    return Finding("stream-gap", "fail", path, "lost", confirm=shared or path)


def accepted(losses, *names):
    return [loss.confirmed for loss in accept_losses(losses, names)]


@pytest.mark.parametrize(
    ("name", "accepts"),
    [
        ("orders-billing", True),
        (BILLING, True),
        ("orders-b*", True),
        ("projects/acme-orders/*", True),
        ("orders", False),
        ("*acme*", False),
    ],
)
def test_a_name_means_the_same_for_an_edit_a_gap_and_a_single_resource(name, accepts):
    assert accepted([edit(BILLING)], name) == accepted([gap(BILLING)], name) == [accepts]
    assert is_confirmed(BILLING, [name]) == accepts
    assert bool(unused_confirmations([edit(BILLING)], [name])) != accepts


def test_a_name_that_covers_an_edit_does_not_also_cover_a_gap():
    losses = [edit(BILLING), gap(BILLING), gap(SEARCH)]
    assert accepted(losses, "orders-billing") == [True, False, False]
    assert accepted(losses, "orders-*") == [True, False, False]
    assert accepted(losses, "orders-billing", "orders-search") == [True, False, True]


def test_a_shared_name_covers_only_those_that_share_it_and_only_in_one_project():
    tables = [gap(f"projects/p/subscriptions/lake.public.{table}", shared="lake") for table in "ab"]
    assert accepted(tables, "lake") == [True, True]
    assert accepted([*tables, gap("projects/q/subscriptions/lake", shared="lake")], "lake") == [False] * 3
    migration = Finding("owner", "fail", "orders", "it moved", confirm="orders")
    assert accepted([migration, edit("projects/p/topics/orders")], "orders") == [True, False]
