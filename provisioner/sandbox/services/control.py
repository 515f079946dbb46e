"""Serves the sandbox's own calls, which Google does not have. Any of its tokens may make them."""

from dataclasses import asdict

from provisioner.sandbox.server.access import MEMBER
from provisioner.sandbox.server.call import Call
from provisioner.sandbox.server.directory import is_project
from provisioner.sandbox.server.entries import Entry
from provisioner.sandbox.server.routes import rest
from provisioner.sandbox.server.status import invalid, not_found
from provisioner.sandbox.server.store import Json
from provisioner.sandbox.server.switches import EVERY_PROJECT
from provisioner.sandbox.services import common


@rest("sandbox", "POST", "switches")
def set_switches(call: Call) -> Json:
    project = call.body.get("project")
    if project:
        _check_project(project)
    now_set = call.cloud.switchboard.set(project or EVERY_PROJECT, call.body["settings"])
    for subscription in call.broker.subscriptions.under(f"projects/{project}/" if project else ""):
        call.broker.reload(subscription)
    return now_set


@rest("sandbox", "GET", "{projects/*}/switches")
def get_switches(call: Call) -> Json:
    return asdict(call.switches)


@rest("sandbox", "GET", "{projects/*}/usage")
def get_usage(call: Call) -> Json:
    return {name: count for name, count in vars(call.cloud.usage[call.project]).items() if isinstance(count, int)}


@rest("sandbox", "GET", "{projects/*}/clock")
def get_clock(call: Call) -> Json:
    return {"now": call.now}


@rest("sandbox", "POST", "{projects/*}:advance")
def advance(call: Call) -> Json:
    _check_project(call.project)
    common.check_range("seconds", call.body["seconds"], 0, 3650 * common.DAY)
    # Each backlog goes into the history as it stands before the jump.
    for subscription in call.broker.subscriptions.under(f"{call.resource}/"):
        call.broker.observe(subscription)
    call.cloud.switchboard.advance(call.project, call.body["seconds"])
    call.broker.sweep()
    return {}


@rest("sandbox", "POST", "{projects/*}:expireLeases")
def expire_leases(call: Call) -> Json:
    for subscription in call.broker.subscriptions.under(f"{call.resource}/"):
        call.broker.queue(subscription).end_leases(call.now)
        call.broker.signal(subscription).notify_all()
    return {}


@rest("sandbox", "GET", "{projects/*}/calls")
def list_calls(call: Call) -> Json:
    keys = ("method", "resource", "member", "status")
    return {"calls": [dict(zip(keys, made[1:], strict=True)) for made in call.cloud.calls if made[0] == call.project]}


@rest("sandbox", "GET", "{projects/*/subscriptions/*}/backlog")
def count_backlog(call: Call) -> Json:
    entries = _unacked(call)
    return {
        "unacked": len(entries),
        "leased": sum(1 for entry in entries if entry.lease),
        "delivered": sum(1 for entry in entries if entry.attempts),
    }


@rest("sandbox", "GET", "{projects/*/subscriptions/*}/waiting")
def list_waiting(call: Call) -> Json:
    return {"ids": [str(entry.id) for entry in _unacked(call)]}


def _check_project(project: str) -> None:
    if not is_project(project):
        raise invalid(f"{project} is not a valid project id.")


def _unacked(call: Call) -> list[Entry]:
    if call.resource not in call.broker.subscriptions:
        raise not_found(call.resource)
    return list(call.broker.queue(call.broker.subscriptions[call.resource]).entries.values())


@rest("sandbox", "POST", "ports")
def open_ports(call: Call) -> Json:
    """Only checks the member. The transport opens the ports, because they last as long as the connection."""
    for member in (call.member, call.body["member"]):
        if not MEMBER.fullmatch(member):
            raise invalid(
                f"{member} is not an account. Give an email, or an IAM member such as group:data@example.com."
            )
        if call.cloud.directory.is_absent(member):
            raise invalid(f"The service account {member.partition(':')[2]} was deleted, or is not known yet.")
    return {}
