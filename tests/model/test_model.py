"""Plays sequences of edits, changes by hand, commands and interruptions, under the three invariants of `world`."""

import sys

import pytest

from tests.model import play
from tests.model.world import FALSE_ALARM, NO_CONSENT, SILENT_LOSS

TWO = play.ALL[:2]
PUBLISH, FILTER, SETTLE = ("publish", "aaa"), ("edit", "aaa", "filter"), ("settle", "aaa")
STATUS = ("look", "aaa", "status")
BOTH_DELETED = [PUBLISH, ("by_hand", "aaa", "delete topic"), ("by_hand", "aaa", "delete")]
# Chance seldom makes these sequences.
HARD = {
    "a gap is not accepted unseen with a new filter": [
        *(PUBLISH, ("wait", 26), FILTER, ("change", "aaa", "replace", True)),
    ],
    "a replace is resumed after the retention": [
        *(PUBLISH, FILTER, ("interrupted", "aaa", "replace", "CreateSubscription", "refused")),
        *(PUBLISH, ("wait", 26), SETTLE),
    ],
    "a replace is resumed after its snapshot has expired": [
        *(PUBLISH, FILTER, ("interrupted", "aaa", "replace", "Seek", "refused")),
        *(PUBLISH, ("wait", 200), SETTLE),
    ],
    "a repair is killed once the subscription is back": [
        *(("by_hand", "aaa", "delete"), PUBLISH, ("interrupted", "aaa", "provision", "CreateSubscription", "killed")),
        *(STATUS, SETTLE),
    ],
    "a replace is killed once the subscription is gone": [
        *(PUBLISH, FILTER, ("interrupted", "aaa", "replace", "DeleteSubscription", "killed")),
        *(PUBLISH, STATUS, SETTLE),
    ],
    "a repair fails once at the topic": [
        *(*BOTH_DELETED, ("interrupted", "aaa", "provision", "CreateTopic", "refused"), SETTLE),
    ],
    "a deleted stream is repaired with no state": [
        *(*BOTH_DELETED, ("lose_state", "aaa"), ("change", "aaa", "adopt"), SETTLE),
    ],
    "a subscription is renamed with no state": [
        *(PUBLISH, ("lose_state", "aaa"), ("edit", "aaa", "rename subscription"), ("change", "aaa", "adopt"), SETTLE),
    ],
    "a table is dropped with no state": [
        *(("publish", "ddd"), ("lose_state", "ddd"), ("edit", "ddd", "drop table"), ("change", "ddd", "adopt")),
        ("settle", "ddd"),
    ],
    "replays do not clear a purge": [
        *(("publish", "bbb"), ("by_hand", "bbb", "purge"), *[("replay", "bbb", "1m")] * 5),
        *(("look", "bbb", "status"), ("settle", "bbb")),
    ],
    "a purge falls among missing samples": [PUBLISH, ("lose_samples", 1), ("by_hand", "aaa", "purge"), SETTLE],
    "a handed-over stream is purged": [("hand_over", "aaa"), PUBLISH, ("by_hand", "aaa", "purge"), STATUS, SETTLE],
    "one table's subscription is deleted": [("publish", "ddd"), ("by_hand", "ddd", "delete"), ("settle", "ddd")],
    **{
        f"by hand: {what}": [PUBLISH, ("by_hand", "aaa", what), STATUS, SETTLE]
        for what in ("purge", "re-create with labels", "shorten for a while")
    },
    "the maker of a shared account is destroyed": [("publish", "bbb"), ("change", "aaa", "destroy", True)],
}
# Each takes one safeguard out of the product, and gives a sequence that then breaks an invariant.
SAFEGUARDS = {
    "a seek needs consent": (
        "from provisioner.stream import snapshots; seek = snapshots.seek; "
        "snapshots.seek = lambda *args, **named: seek(*args, **named | {'confirmed': True})",
        [("publish", "bbb"), ("wait", 1), ("replay", "bbb", "1m")],
        NO_CONSENT,
    ),
    "expiry is looked for": (
        "from provisioner.watch import expiry; expiry.losses = lambda *_: []",
        [PUBLISH, ("wait", 26), STATUS],
        SILENT_LOSS,
    ),
    "a seek is judged by what it skipped": (
        "from provisioner.watch import seeks; seeks._outcome = lambda *_: 'skipped'",
        [PUBLISH, ("by_hand", "aaa", "rewind"), STATUS],
        FALSE_ALARM,
    ),
}
SLOWER_SAFEGUARDS = {
    "a shared account is kept": (
        "from provisioner.lifecycle import sharing; sharing.released = lambda *_: {}",
        HARD["the maker of a shared account is destroyed"],
        NO_CONSENT,
    ),
    "the audit log is read": (
        "from provisioner.watch import outages; outages._interruptions = lambda *_: []",
        [PUBLISH, ("by_hand", "aaa", "re-create with labels"), STATUS],
        SILENT_LOSS,
    ),
    "adopt looks for forgotten subscriptions": (
        "from provisioner.lifecycle import left_behind; left_behind.forgotten_subscriptions = lambda *_: []",
        HARD["a subscription is renamed with no state"][:-1],
        SILENT_LOSS,
    ),
    "our own deletions are told apart": (
        "import re; from provisioner.cloud import audit_log; audit_log._SIGNATURE = re.compile('never()()')",
        [("change", "bbb", "destroy", True), ("lose_state", "bbb"), ("change", "bbb", "provision")],
        FALSE_ALARM,
    ),
}


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return play.provision(tmp_path_factory.mktemp("two"), TWO)


@pytest.fixture(scope="module")
def every(tmp_path_factory):
    return play.provision(tmp_path_factory.mktemp("every"), play.ALL)


@pytest.mark.xdist_group("model")
def test_a_short_run(two):
    harmless = [PUBLISH, ("drain", "aaa", True), ("by_hand", "aaa", "clear labels"), STATUS]
    harmful = [PUBLISH, ("by_hand", "aaa", "delete"), PUBLISH, SETTLE]
    assert play.play(two, TWO, harmless + harmful) == ""


@pytest.mark.xdist_group("model")
@pytest.mark.parametrize(
    "safeguard", [*SAFEGUARDS, *(pytest.param(name, marks=pytest.mark.soak) for name in SLOWER_SAFEGUARDS)]
)
def test_an_invariant_fails_without_its_safeguard(two, safeguard):
    patch, sequence, broken = (SAFEGUARDS | SLOWER_SAFEGUARDS)[safeguard]
    assert play.play(two, TWO, sequence) == ""
    program = [sys.executable, "-P", "-c", f"{patch}\nfrom provisioner.cli import main\nmain()"]
    assert broken in play.play(two, TWO, sequence, program).rpartition("\n")[2]


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(20))
def test_a_troubled_run(every, seed):
    assert play.play(every, play.ALL, play.KINDS["troubled"](seed)) == ""


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(12))
def test_a_harmless_run(every, seed):
    assert play.play(every, play.ALL, play.KINDS["harmless"](seed)) == ""


@pytest.mark.soak
@pytest.mark.parametrize("case", HARD)
def test_a_hard_case(every, case):
    assert play.play(every, play.ALL, HARD[case]) == ""
