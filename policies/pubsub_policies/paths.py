"""Builds Google's resource paths and takes them apart.

It lives in this package because specs, plans and live projects all use paths, and every layer may import from here.
"""

import re

_ACCOUNT_EMAIL = re.compile(r".+@([a-z0-9-]+)\.iam\.gserviceaccount\.com")


def project(project_id: str) -> str:
    return f"projects/{project_id}"


def resource(project_id: str, kind: str, name: str) -> str:
    """Return the path of a project's resource. `kind` is singular, such as "topic" or "dashboard"."""
    return f"projects/{project_id}/{kind}s/{name}"


def topic(project_id: str, name: str) -> str:
    return resource(project_id, "topic", name)


def subscription(project_id: str, name: str) -> str:
    return resource(project_id, "subscription", name)


def snapshot(project_id: str, name: str) -> str:
    return resource(project_id, "snapshot", name)


def schema(project_id: str, name: str) -> str:
    return resource(project_id, "schema", name)


def account(email: str, project_id: str = "-") -> str:
    """Return a service account's path. Google reads "-" as whichever project holds the account."""
    return resource(project_id, "serviceAccount", email)


def account_project(email: str) -> str | None:
    """Return the id of a service account's project, if its email shows it."""
    match = _ACCOUNT_EMAIL.fullmatch(email)
    if match is None:
        return None
    return match[1]


def table(dotted_name: str) -> str:
    """Return the path of the BigQuery table PROJECT.DATASET.TABLE."""
    project_id, dataset, name = dotted_name.rsplit(".", 2)
    return f"projects/{project_id}/datasets/{dataset}/tables/{name}"


def short_id(path: object) -> str:
    """Return `orders` for `projects/acme/topics/orders`. Anything that is not such a path is returned as text."""
    if isinstance(path, str) and path.startswith("projects/"):
        return path.rpartition("/")[2]
    return str(path)


def project_of(path: object) -> str | None:
    """Return `projects/acme` for `projects/acme/topics/orders`, and None for anything that is not such a path."""
    if isinstance(path, str) and path.startswith("projects/"):
        return project(project_id_of(path))
    return None


def project_id_of(path: str) -> str:
    """Return `acme` for `projects/acme/topics/orders`."""
    return path.split("/")[1]


def kind_of(path: str) -> str:
    """Return `topic` for `projects/acme/topics/orders`."""
    return path.split("/")[2].removesuffix("s")
