"""`init --from URL`: writes the Debezium spec of a database."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

from provisioner import progress
from provisioner.connectors.debezium.capture import Capture
from provisioner.connectors.debezium.source_url import PASSWORD_VARIABLE
from provisioner.errors import BadInput
from provisioner.formats import suggest
from provisioner.formats.yamlfile import Place
from provisioner.source.discover import Discovery, discover
from provisioner.spec import starter
from pubsub_policies import limits
from pubsub_policies.units import format_count

_COMMENTS: dict[Place, str] = {
    (): "`provisioner schema` describes every key, in a form that editors can use.",
    ("impersonators",): "Who may impersonate the stream's service account. `verify` needs this.",
    ("source",): f"Debezium and `verify` log in as this user, with the password in {PASSWORD_VARIABLE}.",
    ("tables",): "Each table gets a topic, and a subscription for each consumer.",
    ("exclude_columns",): "These columns are kept out of the stream.",
    ("subscriptions",): "List one for each consumer.",
    ("alerts",): "Add channels, such as projects/PROJECT/notificationChannels/123, to hear when the stream stops.",
}


def write(
    name: str,
    url: str,
    head: Mapping[str, Any],
    patterns: Sequence[str],
    excluded: Sequence[str],
    dataset: str | None,
) -> None:
    """`head` holds the spec's first keys, such as its project. `dataset` is the value of --bigquery."""
    if dataset and not re.fullmatch(rf"{limits.ID}[.:]\w{{1,1024}}", dataset, re.ASCII):
        raise BadInput("--bigquery takes PROJECT.DATASET, with only letters, digits and _ in the dataset's name.")
    stem = starter.path_for(name).stem
    discovery = discover(url, stem, patterns, excluded)
    capture = discovery.capture

    data = {**head, "connector": "debezium"}
    if dataset:
        data["events"] = "flat"
    data["source"] = str(capture.url)
    data["tables"] = list(capture.tables)
    data["exclude_columns"] = list(capture.excluded_columns) or None
    key, subscription = _subscription(capture, dataset)
    if not limits.is_name(stem):
        # Pub/Sub does not allow this name for a topic or a subscription.
        data["topic"] = {"name": f"cdc-{stem}"}
        subscription["name"] = f"cdc-{stem}-{key}"
    data["subscriptions"] = {key: subscription}
    data["alerts"] = {"channels": []}

    path = starter.write_spec(name, data, _COMMENTS)
    for note in discovery.notes:
        progress.say(note)
    click.echo(f"Wrote {path}, for {head['target']}, with {format_count(len(capture.tables), 'table')}. Next:")
    for number, step in enumerate(_next_steps(name, discovery, dataset), 1):
        click.echo(f"  {number}. {step}")


def _subscription(capture: Capture, dataset: str | None) -> tuple[str, dict[str, Any]]:
    if not dataset:
        return "reader", {}
    short_names = {table.partition(".")[2] for table in capture.tables}
    table = "{table}"
    if len(short_names) < len(capture.tables):
        table = "{schema}_{table}"
    return "warehouse", {"bigquery": {"table": f"{dataset}.{table}", "columns": "table_schema"}}


def _next_steps(name: str, discovery: Discovery, dataset: str | None) -> list[str]:
    user = discovery.capture.url.user
    if discovery.has_new_user:
        steps = [f"Set {PASSWORD_VARIABLE} to a password for {user}, the user that the next step creates for Debezium."]
    else:
        steps = [f"Set {PASSWORD_VARIABLE} to the password of {user}."]
    config = ("provisioner", "config", name)
    steps.append(f"As an administrator, run the SQL of {suggest.shell(*config, '--for', 'database')}.")
    if dataset:
        steps.append(f"In BigQuery, run the SQL of {suggest.shell(*config, '--for', 'bigquery')}.")
    steps.append(f"Run {suggest.shell('provisioner', 'provision', name)}.")
    steps.append(f"Start Debezium Server on the output of {suggest.shell(*config)}.")
    return steps
