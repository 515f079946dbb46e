"""`audit` of one project and of a folder of 50, with 50 ms added to every API call."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import PROVISIONER, Row, timed, under
from benchmarks.provision import LATENCY
from provisioner import concurrency
from provisioner.sandbox import session

PROJECTS = 50
TOPICS = 5
SUBSCRIPTIONS = 100
PUBSUB_QUOTA = 6000
SETTINGS = {
    "enableMessageOrdering": True,
    "enableExactlyOnceDelivery": True,
    "ackDeadlineSeconds": 60,
    "expirationPolicy": {},
}


def build(sandbox: session.Session, project: str, parent: str) -> None:
    sandbox.request("POST", f"cloudresourcemanager/v3/projects/{project}:move", {"destinationParent": parent})
    topics = [f"projects/{project}/topics/topic-{number}" for number in range(TOPICS)]
    for topic in topics:
        sandbox.request("PUT", f"pubsub/v1/{topic}", {})
    for number in range(SUBSCRIPTIONS):
        path = f"projects/{project}/subscriptions/reader-{number}"
        sandbox.request("PUT", f"pubsub/v1/{path}", {"topic": topics[number % TOPICS], **SETTINGS})


def run(folder: Path) -> Iterator[Row]:
    projects = [f"audited-{number}" for number in range(PROJECTS)]
    with session.join(folder) as sandbox:
        created = sandbox.request("POST", "cloudresourcemanager/v3/folders", {"parent": "organizations/1"})
        parent = created["response"]["name"]
        concurrency.each(lambda project: build(sandbox, project, parent), projects, most=4)
        sandbox.switch(latency=LATENCY)

        def admin_calls() -> int:
            return sum(sandbox.usage(project)["admin_calls"] for project in projects)

        small = timed([PROVISIONER, "audit", projects[0], "--target", "sandbox"], folder, runs=3)
        before = admin_calls()
        large = timed([PROVISIONER, "audit", parent, "--target", "sandbox"], folder)
        calls = admin_calls() - before
    size = f"{SUBSCRIPTIONS} subscriptions on {TOPICS} topics"
    yield under(f"`audit` of a project with {size}, with 50 ms of latency", small.seconds, 2, "s")
    yield under(f"`audit` of a folder of {PROJECTS} such projects", large.seconds, 15, "s")
    # For a service account, or a login with a quota project, Google charges all of these to one project.
    yield under("Its Pub/Sub admin calls, against the quota for one minute", calls, PUBSUB_QUOTA, "calls")
