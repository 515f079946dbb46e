"""Keeps the IAM policy of each resource, and says what it lets a member do."""

import base64
import os
import re
import sqlite3
from collections.abc import Collection

from provisioner.sandbox.server import directory
from provisioner.sandbox.server.roles import ROLES
from provisioner.sandbox.server.status import ApiError, invalid
from provisioner.sandbox.server.store import Json, Table
from provisioner.sandbox.server.switches import Switchboard
from provisioner.sandbox.tokens import OPERATOR

MEMBER = re.compile(
    r"allUsers|allAuthenticatedUsers|(deleted:)?(user|group|serviceAccount):[^@\s]+@[^@\s]+\.[^@\s]+"
    r"|serviceAccount:\S+\.svc\.id\.goog\[\S+\]|(domain|project(Owner|Editor|Viewer)):\S+|principal(Set)?://\S+"
)
_ROLE = re.compile(r"(roles|(projects|organizations)/[^/]+/roles)/[\w.]+")
_GRANTABLE_ANYWHERE = (
    "roles/owner",
    "roles/editor",
    "roles/viewer",
    "roles/iam.security",
    "projects/",
    "organizations/",
)
_MOST_MEMBERS = 1500
_ORGANISATION_ROLES = ("roles/resourcemanager.folderAdmin", "roles/resourcemanager.organizationAdmin")
_AGENT_ROLE = "roles/pubsub.serviceAgent"
# A bucket's name says nothing of its project, so all of them inherit from this one.
BUCKETS_PROJECT = "sandbox-buckets"


class Access:
    def __init__(self, db: sqlite3.Connection, switchboard: Switchboard, known: directory.Directory) -> None:
        self._switchboard, self._directory = switchboard, known
        self._policies: Table[Json] = Table(db, "policies")
        self.custom_roles: Table[Json] = Table(db, "roles")

    def allows(self, member: str, permission: str, resource: str) -> bool:
        """Say whether the resource's policy, or one above it, gives the permission. Conditional grants give none."""
        project = _project_above(resource)
        names = {member.lower(), "allusers", "allauthenticatedusers"}
        if member.startswith("user:"):
            names.add(f"domain:{member.partition('@')[2].lower()}")
        now = self._switchboard.now(project)
        container = f"projects/{project}" if project else resource
        for level in (resource, container, *self._directory.ancestors(container)):
            for binding in self._in_force(level, now):
                if "condition" in binding or permission not in self._permissions(binding["role"]):
                    continue
                if names.intersection(map(str.lower, binding["members"])):
                    return True
        return False

    def test(self, member: str, permissions: Collection[str], resource: str) -> list[str]:
        for permission in permissions:
            if not re.fullmatch(r"\w+\.\w+\.\w+", permission):
                raise invalid(f"Permission {permission} is not valid for this resource.")
        return [permission for permission in permissions if self.allows(member, permission, resource)]

    def policy(self, resource: str) -> Json:
        stored = self._stored(resource)
        policy = {key: stored[key] for key in ("bindings", "auditConfigs", "etag") if stored.get(key)}
        if policy == {"etag": "ACAB"}:
            return policy
        if any("condition" in binding for binding in stored["bindings"]):
            return {"version": 3, **policy}
        return {"version": 1, **policy}

    def set_policy(self, resource: str, policy: Json, service: str) -> Json:
        """Replace a policy. `service` is the one whose roles suit the resource, or nothing for a project."""
        old = self._stored(resource)
        if policy.get("etag") and _standard(policy["etag"]) != old["etag"]:
            raise ApiError(
                "ABORTED",
                "There were concurrent policy changes. "
                "Please retry the whole read-modify-write with exponential backoff.",
            )
        bindings = _merged(policy.get("bindings") or [])
        present = set()
        for binding in old["bindings"]:
            present.update(binding["members"])
        self._check(bindings, present, service)
        project = _project_above(resource)
        now, delay = self._switchboard.now(project), self._switchboard.of(project).iam_delay
        earlier = []
        if delay:
            earlier = [[until, enforced] for until, enforced in old["earlier"] if until > now]
            earlier.append([now + delay, old["bindings"]])
        self._save(resource, {"bindings": bindings, "auditConfigs": policy.get("auditConfigs"), "earlier": earlier})
        return self.policy(resource)

    def grant_agent_role(self, project: str) -> None:
        """Give a new service agent its own role on its project."""
        policy = self._stored(f"projects/{project}")
        binding = {"role": _AGENT_ROLE, "members": [directory.agent_of(project)]}
        self._save(f"projects/{project}", policy | {"bindings": _merged([*policy["bindings"], binding])})

    def forget(self, resource: str) -> None:
        self._policies.pop(resource, None)

    def mark_deleted(self, member: str, unique_id: str) -> None:
        """Grants stay with a deleted account, so that a new one of the same name has none."""
        for resource, policy in list(self._policies.items()):
            bindings = list(policy["bindings"])
            for _, enforced in policy["earlier"]:
                bindings += enforced
            holders = [binding["members"] for binding in bindings if member in binding["members"]]
            for members in holders:
                members[members.index(member)] = f"deleted:{member}?uid={unique_id}"
            if holders:
                self._save(resource, policy)

    def _save(self, resource: str, policy: Json) -> None:
        self._policies[resource] = policy | {"etag": base64.b64encode(b"\x07" + os.urandom(7)).decode()}

    def _stored(self, resource: str) -> Json:
        if resource in self._policies:
            return self._policies[resource]
        if resource.startswith("organizations/"):
            bindings = [{"role": role, "members": [OPERATOR]} for role in _ORGANISATION_ROLES]
            return {"bindings": bindings, "etag": "BwAAAAAAAAA=", "earlier": []}
        project = directory.project_of(resource)
        if resource != f"projects/{project}" or not directory.is_project(project):
            return {"bindings": [], "etag": "ACAB", "earlier": []}
        grants = {"roles/iam.serviceAccountTokenCreator": OPERATOR, "roles/owner": OPERATOR}
        if self._directory.has_agent(project):
            grants[_AGENT_ROLE] = directory.agent_of(project)
        bindings = [{"role": role, "members": [member]} for role, member in grants.items()]
        return {"bindings": bindings, "etag": "BwAAAAAAAAA=", "earlier": []}

    def _in_force(self, resource: str, now: float) -> list[Json]:
        """Return the bindings that are enforced. Under `iam_delay`, those are of an earlier policy for a while."""
        stored = self._stored(resource)
        if self._switchboard.of(_project_above(resource)).iam_delay:
            for until, enforced in stored["earlier"]:
                if until > now:
                    return list(enforced)
        return list(stored["bindings"])

    def _permissions(self, role: str) -> Collection[str]:
        if role in ROLES:
            return ROLES[role]
        custom = self.custom_roles.get(role, {})
        if custom.get("deleted"):
            return ()
        return custom.get("includedPermissions") or ()

    def _check(self, bindings: list[Json], present: set[str], service: str) -> None:
        if sum(len(binding["members"]) for binding in bindings) > _MOST_MEMBERS:
            raise invalid(f"The number of members in the policy is larger than the maximum allowed, {_MOST_MEMBERS}.")
        for binding in bindings:
            role = binding["role"]
            # Only Pub/Sub's roles are all known here. Another service's unknown role is kept, and gives nothing.
            known = role in ROLES or role in self.custom_roles
            unknown = not known and role.startswith(("roles/pubsub.", "projects/"))
            misplaced = service and not role.startswith((f"roles/{service}.", *_GRANTABLE_ANYWHERE))
            if not _ROLE.fullmatch(role) or unknown or misplaced:
                raise invalid(f"Role {role} is not supported for this resource.")
            if "condition" in binding and service == "pubsub":
                raise invalid("Conditions are not supported in the policy of a Pub/Sub resource.")
            for member in set(binding["members"]) - present:
                if not MEMBER.fullmatch(member):
                    raise invalid(f"The member {member} is of an unknown type. Please set a valid type prefix for it.")
                if self._directory.is_absent(member):
                    raise invalid(f"Service account {member.partition(':')[2]} does not exist.")


def _project_above(resource: str) -> str:
    if resource.startswith("buckets/"):
        return BUCKETS_PROJECT
    return directory.project_of(resource)


def _standard(etag: str) -> str:
    """JSON may carry bytes in either base64 alphabet."""
    return etag.replace("-", "+").replace("_", "/")


def _merged(bindings: list[Json]) -> list[Json]:
    """Return one binding for each role and condition, sorted, with no member twice and none empty."""
    merged: dict[tuple[str, str], Json] = {}
    for binding in bindings:
        role, condition = binding.get("role", ""), binding.get("condition")
        into = merged.setdefault((role, str(condition)), {"role": role, "members": []})
        into["members"] = sorted({*into["members"], *(binding.get("members") or [])})
        if condition:
            into["condition"] = condition
    return [merged[key] for key in sorted(merged) if merged[key]["members"]]
