"""The commented spec that `init` writes."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from provisioner.errors import BadInput, Refused
from provisioner.spec import FOLDER, fields, validation

_TEXT = """\
# Every key: docs/spec.md. Editors can use the schema that `provisioner schema` prints.
project: {project}
region: {region} # Ordering and exactly-once hold within one region: run the connector here.
target: {target} # gcp or sandbox. --target overrides it.
{connector}
# Who may act as the migration's account, as `verify` must. Even an owner needs this.
{impersonators}

topic:
  name: "{topic}"
  # retention: 7d # Keeps acked changes too, for `replay`. Billed as storage.

subscriptions: # One for each consumer.
  reader:{reader}
    ack_deadline: 60s
    retention: 1d # A consumer that is down for longer loses changes.
    ordering: true
    exactly_once: true
    # drain: true # Gives the account editor on this subscription, as Wirekite's guide asks for its drain helper.
    # consumers: ["serviceAccount:loader@{project}.iam.gserviceaccount.com"] # Default: the migration's account.

# Tells you long before retention ends. List channels with `gcloud beta monitoring channels list`.
alerts:
  channels: [] # Such as projects/{project}/notificationChannels/123.

# What the forecast prices.
# workload: {{changes_per_second: 1000, change_bytes: 256, batch_size: 100}}

# Shared Terraform state, which CI needs. Default: local, under .provisioner/.
# state: {{bucket: {project}-tfstate}}
"""


def checked(flag: str, kind: Any, value: str) -> str:
    try:
        return str(TypeAdapter(kind).validate_python(value))
    except ValidationError as error:
        raise BadInput(f"{flag}: {error.errors()[0]['ctx']['error']}.") from error


def write(
    name: str, project: str, region: str, target: str, route: tuple[str, str] | None, operator: str | None
) -> Path:
    """`route` is Wirekite's source and destination; `operator` is the member who will verify."""
    validation.check_name(name, "NAME")
    stem = name if name[0].isalpha() and len(name) > 2 and not name.lower().startswith("goog") else f"cdc-{name}"
    topic = f"{stem}-wirekite-{route[0]}-to-{route[1]}" if route else stem
    text = _TEXT.format(
        project=project,
        region=region,
        target=target,
        connector="connector: wirekite\n" if route else "# connector: debezium # or wirekite or blunox\n",
        impersonators=f'impersonators: ["{operator}"]' if operator else '# impersonators: ["user:you@example.com"]',
        topic=checked("--source and --destination", fields.ResourceName, topic),
        reader="" if stem == name else f"\n    name: {stem}-reader",
    )
    path = FOLDER / f"{name}.yaml"
    for taken in (path, path.with_suffix(".yml")):
        if taken.exists():
            raise Refused(f"{taken} exists already. Edit it, or choose another name.")
    FOLDER.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
