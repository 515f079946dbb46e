"""Makes random sequences of the steps in `steps`."""

import random

from tests.model.steps import BY_HAND, EDITS, HARMLESS_BY_HAND, HARMLESS_EDITS

INTERRUPTIBLE = (
    "CreateTopic",
    "CreateSubscription",
    "DeleteSubscription",
    "UpdateSubscription",
    "UpdateTopic",
    "Seek",
    "SetIamPolicy",
)


def troubled(seed, names, troubles):
    """Each trouble comes with traffic around it, and mostly with a command after it."""
    chance, steps, touched = random.Random(seed), [], []
    for _ in range(troubles):
        name = chance.choice(names)
        # Staying with one migration lets troubles pile up on it.
        if touched and chance.random() < 0.6:
            name = touched[-1]
        touched.append(name)
        steps += [("publish", other) for other in names]
        steps += _trouble(chance, name, handed_over=("hand_over", name) in steps)
        steps.append(("publish", name))
        if chance.random() < 0.4:
            steps.append(("wait", chance.choice([2, 13, 21, 26])))
        if chance.random() < 0.3:
            steps.append(("consume", chance.choice(names)))
        steps += chance.choice(
            [[], [("look", name, "status")], [("look", name, "verify")], [("change", name, "provision", False)]]
        )
    # The order of `names` matters, since the first migration makes the account that the second borrows.
    for name in names:
        if name in touched:
            steps.append(("settle", name))
        else:
            steps.append(("look", name, "status"))
    return steps


def _trouble(chance, name, handed_over):
    agree = chance.random() < 0.5
    cut = chance.choice(INTERRUPTIBLE), chance.choice(["refused", "applied", "killed"])
    hand = ("by_hand", name, chance.choice(sorted(BY_HAND)))
    edited = ("edit", name, chance.choice(sorted(EDITS)))
    both_deleted = [("by_hand", name, "delete topic"), ("by_hand", name, "delete")]
    choices = [
        (4, [hand]),
        (2, [("wait", chance.choice([21, 26, 50, 200]))]),
        (1, [("lose_samples", chance.choice([0.3, 1, 3])), hand]),
        (1, [("drain", name, agree)]),
        (1, [("replay", name, chance.choice(["1m", "2h"]))]),
    ]
    if not handed_over:
        choices += [
            (3, [edited, ("change", name, "provision", agree)]),
            (1, [("edit", name, "filter"), ("change", name, "replace", agree)]),
            (2, [("edit", name, "filter"), ("interrupted", name, "replace", *cut)]),
            (2, [chance.choice([hand, edited]), ("publish", name), ("interrupted", name, "provision", *cut)]),
            (1, [*both_deleted, ("interrupted", name, "provision", *cut)]),
            (2, [("lose_state", name), chance.choice([hand, edited]), ("change", name, "adopt", agree)]),
            (1, [("change", name, "destroy", agree)]),
            (1, [("hand_over", name), ("publish", name), hand]),
        ]
    return _weighted(chance, choices)


def harmless(seed, name, acts):
    """Nothing here loses a change without consent, so the stream must end green with no further --confirm."""
    chance, steps = random.Random(seed), []
    for _ in range(acts):
        steps.append(("publish", name))
        steps += _harmless_act(chance, name, handed_over=("hand_over", name) in steps)
        steps += chance.choice([[], [("consume", name)], [("look", name, "status")], [("look", name, "verify")]])
    return [*steps, ("stay_green", name)]


def _harmless_act(chance, name, handed_over):
    provision = ("change", name, "provision")
    choices = [
        (5, [("by_hand", name, chance.choice(sorted(HARMLESS_BY_HAND)))]),
        (1, [("wait", 2)]),
        (1, [("lose_samples", 0.3), ("wait", 0.5)]),
        (2, [("drain", name, chance.random() < 0.5)]),
        (1, [("replay", name, chance.choice(["1m", "30m"]))]),
    ]
    if not handed_over:
        choices += [
            (3, [("edit", name, chance.choice(sorted(HARMLESS_EDITS))), provision]),
            (1, [provision, ("lose_state", name), ("change", name, "adopt")]),
            (1, [("change", name, "destroy", True), ("lose_state", name), ("wait", 0.5), provision]),
            (1, [("hand_over", name)]),
        ]
    return _weighted(chance, choices)


def _weighted(chance, choices):
    weights, options = zip(*choices, strict=True)
    return chance.choices(options, weights)[0]
