"""A work folder with its sandbox, and short ways to look at it and change it behind the product's back."""

import base64
import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from provisioner import spec
from provisioner.cloud import Cloud
from provisioner.engine.workspace import locked
from provisioner.lifecycle.context import Job, Run, RunOptions
from provisioner.sandbox import session
from provisioner.target import sandbox_target
from tests.support import PROVISIONER, Cli

PROJECT = "acme-prod"
ACCOUNT = f"orders-cdc@{PROJECT}.iam.gserviceaccount.com"
OTHER_TEAM = "group:analytics@example.com"
NO_CHANGES = {"add": 0, "change": 0, "destroy": 0}
SPEC = """\
subscriptions:
  a: {name: orders-a}
  b: {name: orders-b}
  c: {name: orders-c, exactly_once: false}
waivers: [{rule: exactly-once, resource: orders-c, reason: for now}]
"""


@dataclass
class Stage(Cli):
    sandbox: session.Session

    def write(self, text="", name="orders", project=PROJECT, target="sandbox"):
        return self.spec(name, f"project: {project}\nregion: us-central1\ntarget: {target}\n{text}")

    def judged(self, *args, code):
        return self(*args, "--format", "json", code=code)

    def start(self, *args):
        return subprocess.Popen(
            [PROVISIONER, *args], cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def api(self, verb, path, body=None):
        return self.sandbox.request(verb, f"pubsub/v1/projects/{PROJECT}/{path}", body)

    def names(self, kind):
        return sorted(resource["name"].rpartition("/")[2] for resource in self.api("GET", kind).get(kind, []))

    def accounts(self):
        listed = self.sandbox.request("GET", f"iam/v1/projects/{PROJECT}/serviceAccounts")
        return [account["email"] for account in listed.get("accounts", [])]

    def create_account(self, name="orders-cdc"):
        self.sandbox.request("POST", f"iam/v1/projects/{PROJECT}/serviceAccounts", {"accountId": name})

    def grants(self, path):
        policy = self.api("GET", f"{path}:getIamPolicy")
        return {(binding["role"], member) for binding in policy.get("bindings", []) for member in binding["members"]}

    def grant(self, path, role, member):
        policy = self.api("GET", f"{path}:getIamPolicy")
        policy.setdefault("bindings", []).append({"role": role, "members": [member]})
        self.api("POST", f"{path}:setIamPolicy", {"policy": policy})

    def publish(self, *bodies, topic="orders", attributes=None):
        messages = [
            {"data": base64.b64encode(body.encode()).decode(), "orderingKey": "k", "attributes": attributes or {}}
            for body in bodies
        ]
        self.api("POST", f"topics/{topic}:publish", {"messages": messages})

    def unacked(self, name):
        return self.sandbox.backlog(f"projects/{PROJECT}/subscriptions/{name}")["unacked"]

    def calls(self):
        return self.sandbox.calls(PROJECT)

    def writes(self):
        verbs = ("Create", "Update", "Delete", "SetIam", "Publish", "Seek")
        written = (call for call in self.calls() if call["method"].startswith(verbs))
        return [(call["method"], call["resource"].rpartition("/")[2]) for call in written]

    def patch(self, path, **fields):
        self.api("PATCH", path, {path.partition("s/")[0]: fields, "updateMask": ",".join(fields)})

    @property
    def workspace(self):
        return self.folder / f".provisioner/state/sandbox/{PROJECT}/orders"

    @contextmanager
    def job(self, *names):
        """The first migration's part in a run of them all, within this process."""
        migrations = [spec.load(str(self.folder / "migrations" / f"{name}.yaml")) for name in names or ["orders"]]
        run, target = Run(migrations, RunOptions()), sandbox_target(self.sandbox)
        with locked(target, migrations[0], None) as space:
            yield Job(run, migrations[0], target, space, Cloud(target, PROJECT, migrations[0].region))

    def guards(self):
        state = json.loads((self.workspace / "terraform.tfstate").read_text())
        guarded = [
            resource
            for resource in state["resources"]
            if resource["type"] in ("google_pubsub_topic", "google_pubsub_subscription")
        ]
        return {resource["instances"][0]["attributes"]["deletion_policy"] for resource in guarded}
