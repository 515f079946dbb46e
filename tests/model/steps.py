"""What can happen to a stream. A step is a tuple: the name of a function here, and its arguments."""

import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime

from tests.model.world import FALSE_ALARM, PROJECT, ROOT
from tests.support import PROVISIONER

HOUR = 3600
# Some acts show only in Monitoring, which lags, and only when they lie some minutes apart from a command.
_PAUSE_HOURS = 0.2


def _first(spec):
    return next(iter(spec["subscriptions"].values()))


def _set_first(spec, settings):
    first = _first(spec)
    for key in first.keys() - {"name"}:
        del first[key]
    first.update(settings)


def _rename(spec, migration, keep_name):
    (key, written), *others = spec["subscriptions"].items()
    name = written.pop("name", f"{migration}-{key}")
    if keep_name:
        written["name"] = name
    spec["subscriptions"] = {f"{key}x": written, **dict(others)}


def _add_table(spec, _):
    if "tables" in spec and "shop.items" not in spec["tables"]:
        spec["tables"].append("shop.items")


def _drop_table(spec, _):
    if len(spec.get("tables", [])) > 1:
        del spec["tables"][0]


HARMLESS_EDITS = {
    "longer": lambda spec, _: _first(spec).update(retention="7d"),
    "add consumer": lambda spec, _: spec["subscriptions"].update(audit={}),
    "topic keeps": lambda spec, _: spec.setdefault("topic", {}).update(retention="3d"),
    "rename key": lambda spec, migration: _rename(spec, migration, keep_name=True),
    "add table": _add_table,
}
EDITS = HARMLESS_EDITS | {
    "shorter": lambda spec, _: _first(spec).update(retention="1d"),
    "filter": lambda spec, _: _first(spec).update(filter='attributes.tenant = "eu"'),
    "export": lambda spec, _: _set_first(spec, {"bigquery": {"table": f"{PROJECT}.cdc.orders"}}),
    "plain": lambda spec, _: _set_first(spec, {}),
    "drop consumer": lambda spec, _: spec["subscriptions"].pop("audit", None),
    "topic forgets": lambda spec, _: spec.setdefault("topic", {}).pop("retention", None),
    "rename subscription": lambda spec, migration: _rename(spec, migration, keep_name=False),
    "drop table": _drop_table,
}


def publish(world, migration):
    """Publish as a connector does. A refused publish is the connector's to retry, so nobody is owed it."""
    messages = [{"data": "eA==", "orderingKey": "k", "attributes": {"tenant": tenant}} for tenant in ("eu", "us")]
    for topic in sorted({consumer.topic for consumer in world.consumers_of(migration)}):
        began = world.now()
        answer = world.api("POST", f"{ROOT}/topics/{topic}:publish", {"messages": messages}, world.account(migration))
        if not answer:
            continue
        published = began, world.now()
        matching, other = answer["messageIds"]
        world.filtered_out.add(other)
        for consumer in world.consumers_of(migration):
            if consumer.topic == topic and not consumer.retired:
                consumer.owed[matching] = published
                if not consumer.filtered:
                    consumer.owed[other] = published


def consume(world, migration):
    member, request = world.account(migration), {"maxMessages": 1000, "returnImmediately": True}
    for consumer in world.consumers_of(migration):
        while received := (world.api("POST", f"{consumer.path}:pull", request, member) or {}).get("receivedMessages"):
            ack_ids = [delivery["ackId"] for delivery in received]
            world.api("POST", f"{consumer.path}:acknowledge", {"ackIds": ack_ids}, member)
            consumer.forget(delivery["message"]["messageId"] for delivery in received)


def wait(world, hours):
    world.sandbox.advance(PROJECT, hours * HOUR)
    for consumer in world.consumers.values():
        if world.lost(consumer) or hours >= 12:
            world.harmed.add(consumer.migration)


def lose_samples(world, hours):
    """From now on, Monitoring has no sample of any backlog for a while."""
    world.missing_samples.append([world.now(), world.now() + hours * HOUR])
    world.sandbox.switch(PROJECT, missing_samples=world.missing_samples)


def lose_state(world, migration):
    shutil.rmtree(world.sandbox.folder / ".provisioner/state/sandbox" / PROJECT / migration, ignore_errors=True)


def by_hand(world, migration, what):
    if what not in HARMLESS_BY_HAND:
        world.harmed.add(migration)
    wait(world, _PAUSE_HOURS)
    if live := world.api("GET", world.wanted(migration)[0].path):
        BY_HAND[what](world, migration, live)
    wait(world, _PAUSE_HOURS)


def _update(world, live, **settings):
    world.api("PATCH", f"{live['name']}?updateMask={','.join(settings)}", {"subscription": settings})


def _purge(world, _, live):
    world.api("POST", f"{live['name']}:seek", {"time": datetime.fromtimestamp(world.now(), UTC).isoformat()})


def _purge_nothing(world, migration, live):
    consume(world, migration)
    wait(world, _PAUSE_HOURS)
    _purge(world, migration, live)


def _rewind(world, migration, live):
    snapshot = f"{ROOT}/snapshots/by-hand"
    world.api("PUT", snapshot, {"subscription": live["name"]})
    consume(world, migration)
    publish(world, migration)
    wait(world, _PAUSE_HOURS)
    world.api("POST", f"{live['name']}:seek", {"snapshot": snapshot})
    world.api("DELETE", snapshot)


def _topic_of(world, migration):
    return f"{ROOT}/topics/{world.wanted(migration)[0].topic}"


def _recreate(world, migration, live, *copied):
    world.api("DELETE", live["name"])
    publish(world, migration)
    kept = ("enableMessageOrdering", "enableExactlyOnceDelivery", "messageRetentionDuration", "filter", *copied)
    settings = {name: live[name] for name in kept if name in live}
    world.api("PUT", live["name"], {"topic": _topic_of(world, migration), **settings})


def _shorten_for_a_while(world, _, live):
    _update(world, live, messageRetentionDuration="3600s")
    wait(world, 2)
    _update(world, live, messageRetentionDuration=live["messageRetentionDuration"])


HARMLESS_BY_HAND = {
    "clear labels": lambda world, _, live: _update(world, live, labels={}),
    "replace labels": lambda world, _, live: _update(world, live, labels={"team": "finance"}),
    "change ack deadline": lambda world, _, live: _update(world, live, ackDeadlineSeconds=30),
    "purge nothing": _purge_nothing,
    "rewind": _rewind,
}
BY_HAND = HARMLESS_BY_HAND | {
    "delete": lambda world, _, live: world.api("DELETE", live["name"]),
    "re-create": _recreate,
    "re-create with labels": lambda world, migration, live: _recreate(world, migration, live, "labels"),
    "detach": lambda world, _, live: world.api("POST", f"{live['name']}:detach"),
    "purge": _purge,
    "delete topic": lambda world, migration, _: world.api("DELETE", _topic_of(world, migration)),
    "shorten": lambda world, _, live: _update(world, live, messageRetentionDuration="3600s"),
    "shorten for a while": _shorten_for_a_while,
    "lengthen": lambda world, _, live: _update(world, live, messageRetentionDuration="604800s"),
}


def edit(world, migration, what):
    if what not in HARMLESS_EDITS:
        world.harmed.add(migration)
    EDITS[what](world.specs[migration], migration)
    world.save(migration)


def look(world, migration, command):
    world.run(command, migration)


def _selector(world, migration):
    first = world.wanted(migration)[0]
    if first.table:
        return [f"--subscription={first.key}", f"--table={first.table}"]
    return [f"--subscription={first.key}"]


def change(world, migration, command, agree=False):
    """Run a command. A user who agrees runs it again with the --confirm that it asks for."""
    options = []
    if command == "replace":
        options.append(f"--subscription={world.wanted(migration)[0].key}")
    outcome = world.run(command, migration, *options)
    confirm = outcome.asked_for
    if command == "destroy":
        confirm = [migration]
    if agree and outcome.code and confirm:
        outcome = world.run(command, migration, *options, confirm=confirm)
    return outcome


def drain(world, migration, then_undo):
    selector = _selector(world, migration)
    world.run("drain", migration, *selector)
    outcome = world.run("drain", migration, *selector, confirm=[world.wanted(migration)[0].name])
    wait(world, _PAUSE_HOURS)
    if then_undo and outcome.code == 0:
        (undo,) = _commands_in(outcome.output)
        assert _run_printed(world, undo).code == 0, "the replay that drain printed does not work"
        wait(world, _PAUSE_HOURS)


def replay(world, migration, ago):
    world.run("replay", migration, *_selector(world, migration), f"--time={ago}")
    wait(world, _PAUSE_HOURS)


def interrupted(world, migration, command, method, how):
    """The command's first call of this method is "refused", is "applied" but answered with an error, or is its last."""
    status = "UNAVAILABLE" if how == "killed" else "INVALID_ARGUMENT"
    rule = {"method": method, "resource": migration, "status": status, "applied": how != "refused"}
    world.sandbox.switch(PROJECT, fail=[rule])
    world.kill_when_refused = how == "killed"
    change(world, migration, command, agree=True)
    world.kill_when_refused = False
    world.sandbox.switch(PROJECT, fail=None)


def hand_over(world, migration):
    """Follow docs/handover.md, which starts from a stream that passes."""
    settle(world, migration)
    if world.specs[migration].get("handed_over"):
        return
    shutil.rmtree(world.sandbox.folder / migration, ignore_errors=True)
    assert world.run("render", migration, "--import", f"--out={migration}").code == 0
    assert _terraform(world, migration, "init") and _terraform(world, migration, "apply", "-auto-approve")
    world.specs[migration]["handed_over"] = True
    world.save(migration)
    lose_state(world, migration)


def _terraform(world, migration, *arguments):
    command = [PROVISIONER, "sandbox", "exec", "--", "terraform", f"-chdir={migration}", *arguments, "-no-color"]
    done = subprocess.run(command, cwd=world.sandbox.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    world.log.append(f"terraform {arguments[0]} -> {done.returncode} {done.stderr.strip()[-400:]}")
    return done.returncode == 0


def settle(world, migration):
    """Run the printed fixes until the stream passes. By then every loss must have been named."""
    spec = world.specs[migration]
    for attempt in range(6):
        consume(world, migration)
        command = "verify" if spec.get("handed_over") else "provision"
        outcome = world.run(command, migration)
        if outcome.code == 0:
            return
        if command == "verify" and attempt == 0:
            _terraform(world, migration, "apply", "-auto-approve")
        elif command == "verify" and attempt == 2:
            # Plain Terraform does not repair everything, so the stream is taken back as the manual says.
            del spec["handed_over"]
            world.save(migration)
        _follow_fixes(world, migration, [command, migration], outcome)
        wait(world, _PAUSE_HOURS)
    raise AssertionError(f"the printed fixes do not repair {migration}")


def _follow_fixes(world, migration, words, outcome, depth=2):
    advice = "\n".join([outcome.output, *(finding["fix"] for finding in outcome.objections)])
    if asked := re.search(r"`retention: (\w+)`", advice):
        spec = world.specs[migration]
        section = spec.setdefault("topic", {}) if "under topic" in advice else _first(spec)
        section["retention"] = asked[1]
        world.save(migration)
    if outcome.findings:
        advice = "\n".join(finding["fix"] for finding in outcome.objections)
    for path, member, role in re.findall(r"remove-iam-policy-binding (\S+) --member=(\S+) --role=([\w/.]+)`", advice):
        _revoke(world, path, member, role)
    commands = [printed for printed in _commands_in(advice) if printed[0] not in ("peek", "status", "cost")]
    # These are asked for by "pass --confirm NAME", with no command around it.
    if outcome.asked_for and re.search(r"(pass|add) --confirm", advice):
        commands.append([*words, *(f"--confirm={name}" for name in outcome.asked_for)])
    for printed in commands:
        if printed == words:
            continue
        followed = _run_printed(world, printed)
        assert followed.code != 2, f"a printed command is not valid: {shlex.join(printed)}"
        if followed.code and depth:
            _follow_fixes(world, migration, printed, followed, depth - 1)


def _revoke(world, path, member, role):
    """Do what the printed gcloud command does, since gcloud may not be installed."""
    policy = world.api("GET", f"{path}:getIamPolicy") or {}
    for binding in policy.get("bindings", ()):
        if binding["role"] == role:
            binding["members"] = [holder for holder in binding["members"] if holder != member]
    world.api("POST", f"{path}:setIamPolicy", {"policy": policy})


def _commands_in(text):
    printed = dict.fromkeys(re.findall(r"`provisioner ([^`]+)`", text))
    return [shlex.split(command.replace("--confirm ", "--confirm=")) for command in printed]


def _run_printed(world, words):
    confirm = [word.removeprefix("--confirm=") for word in words if word.startswith("--confirm=")]
    return world.run(*(word for word in words if not word.startswith("--confirm=")), confirm=confirm)


def stay_green(world, migration):
    """After harmless acts, the stream passes with no --confirm."""
    consume(world, migration)
    wait(world, _PAUSE_HOURS)
    commands = ["provision", "verify", "status"]
    if world.specs[migration].get("handed_over"):
        _terraform(world, migration, "apply", "-auto-approve")
        commands.remove("provision")
    for command in commands:
        code = world.run(command, migration).code
        assert code == 0 or (code == 3 and world.missing_samples), f"{command} {FALSE_ALARM}"
        wait(world, _PAUSE_HOURS)
