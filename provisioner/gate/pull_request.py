"""Reads reviews and posts comments for the GitHub workflows: `python -I -m provisioner.gate.pull_request`.

It talks to GitHub through `gh`, which every runner has. `-I` keeps the checkout's own files from being imported.
"""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from pubsub_policies.units import format_count

_EDITED = "query($id: ID!) { node(id: $id) { ... on PullRequestReview { lastEditedAt } } }"
_HOW_TO_ACCEPT = (
    "To accept a loss, a reviewer submits a review with the line `/confirm NAME`. A new commit undoes that."
)


@click.group()
def main() -> None:
    """GH_TOKEN must be set."""


@main.command()
@click.argument("repository")
@click.argument("number", type=int)
@click.argument("commit")
def confirmations(repository: str, number: int, commit: str) -> None:
    """Print, one to a line, the losses that reviewers accepted at this commit."""
    (pull,) = _api(f"repos/{repository}/pulls/{number}")
    asking: list[dict[str, Any]] = []
    for review in _api(f"repos/{repository}/pulls/{number}/reviews", each=True):
        if review["state"] == "CHANGES_REQUESTED":
            asking = [earlier for earlier in asking if _person(earlier) != _person(review)]
        elif review["state"] in ("APPROVED", "COMMENTED") and _person(review) and any(_names(review["body"] or "")):
            asking.append(review)
    for review in asking:
        if reason := _objection(repository, review, _person(pull), commit):
            click.echo(f"Ignored /confirm from {_person(review)}: {reason}.", err=True)
        else:
            names = list(_names(review["body"]))
            click.echo(f"Took /confirm from {_person(review)} for {format_count(len(names), 'name')}.", err=True)
            click.echo("\n".join(names))


def _person(item: dict[str, Any]) -> str:
    """Return the login, or nothing for a bot. The pull request's own workflows can write a review as a bot."""
    user = item["user"] or {}
    if user.get("type") != "User":
        return ""
    return str(user["login"])


def _objection(repository: str, review: dict[str, Any], author: str, commit: str) -> str:
    if review["commit_id"] != commit:
        return "it was given for an earlier commit"
    if _person(review) == author:
        return "the author cannot accept their own loss"
    (access,) = _api(f"repos/{repository}/collaborators/{quote(_person(review))}/permission")
    if access["permission"] not in ("admin", "write"):
        return "they cannot write to this repository"
    # Anyone who can write, the author too, can edit another's review. Only GraphQL shows that it was edited.
    answer = json.loads(_gh(["graphql", "-f", f"query={_EDITED}", "-f", f"id={review['node_id']}"]))
    if answer["data"]["node"]["lastEditedAt"]:
        return "the review was edited. Submit a new one"
    return ""


def _names(body: str) -> Iterator[str]:
    """Yield the names of each line `/confirm NAME…` that is not quoted, hidden or in a code block."""
    said = re.sub(r"(?ms)^ *(```|~~~).*?(^ *\1|\Z)|<!--.*?(-->|\Z)", "", body)
    for line in re.findall(r"(?m)^/confirm[ \t]+(.+)$", said):
        words = re.findall(r"'([^']+)'|`([^`]+)`|([^\s,]+)", line)
        yield from filter(str.isprintable, map("".join, words))


@main.command()
@click.argument("repository")
@click.argument("number", type=int)
@click.argument("report", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("name")
def comment(repository: str, number: int, report: Path, name: str) -> None:
    """Post a report, in place of the earlier one of that name."""
    text, tag = report.read_text(encoding="utf-8").rstrip(), f"<!-- report: {quote(name)} -->"
    if not text:
        text = "**Could not finish.** The workflow's log says why."
    if "--confirm" in text:
        text += f"\n\n{_HOW_TO_ACCEPT}"
    method, path = "POST", f"repos/{repository}/issues/{number}/comments"
    for posted in _api(path, each=True):
        if posted["user"]["type"] == "Bot" and posted["body"].endswith(tag):
            method, path = "PATCH", f"repos/{repository}/issues/comments/{posted['id']}"
    _gh([path, "--method", method, "--input", "-"], json.dumps({"body": f"{text}\n\n{tag}"}))


def _api(path: str, each: bool = False) -> list[Any]:
    """Return the answer or, with `each`, the items of all its pages."""
    if each:
        printed = _gh([path, "--paginate", "--jq", ".[] | @json"])
    else:
        printed = _gh([path, "--jq", "@json"])
    return [json.loads(line) for line in printed.split("\n") if line]


def _gh(arguments: list[str], given: str = "") -> str:
    try:
        done = subprocess.run(["gh", "api", *arguments], input=given, capture_output=True, encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"could not run gh: {error.strerror}. Install GitHub's command line.") from error
    if done.returncode:
        cause = " ".join(done.stderr.split())
        raise click.ClickException(f"GitHub refused {arguments[0]}: {cause}. Check the job's pull-requests permission.")
    return done.stdout


if __name__ == "__main__":
    main()
