"""Words the fixes that several checks give."""

from provisioner.formats import suggest
from provisioner.spec import Migration
from pubsub_policies import paths
from pubsub_policies.model import Grant

WAIT_FOR_IAM = "A new grant can take over 7 minutes to spread: verify again later."
FOR_SOMEONE_ELSES_TOPIC = "Correct its name in the spec, or have its owner create it first."


def provision(migration: Migration, *options: str) -> str:
    if migration.spec.handed_over:
        return "Apply the Terraform that manages this stream, or bring the spec in line with it."
    return f"Run {suggest.command('provision', migration, *options)}."


def revoke(grant: Grant) -> str:
    return f"Run {revoke_command(grant)}."


def revoke_command(grant: Grant) -> str:
    path = str(grant.path)
    options = [f"--member={grant.member}", f"--role={grant.role}"]
    # Where a binding can have a condition, gcloud asks which one is meant unless it is given --all.
    collection, _, number = path.partition("/")
    if collection == "folders":
        words = ["resource-manager", "folders", "remove-iam-policy-binding", number, *options, "--all"]
    elif collection == "organizations":
        words = ["organizations", "remove-iam-policy-binding", number, *options, "--all"]
    elif grant.level == "project":
        words = ["projects", "remove-iam-policy-binding", paths.short_id(path), *options, "--all"]
    elif grant.level == "account":
        words = ["iam", "service-accounts", "remove-iam-policy-binding", path, *options, "--all"]
    else:
        words = ["pubsub", f"{grant.level}s", "remove-iam-policy-binding", path, *options]
    return suggest.shell("gcloud", *words)


def enable(api: str, project: str) -> str:
    return f"Run {suggest.shell('gcloud', 'services', 'enable', api, '--project', project)}."


def impersonators(migration: Migration, caller: str | None) -> str:
    """Return the spec's line that lets the caller impersonate the account, and keeps those who already may."""
    members = [*(migration.spec.impersonators or ()), caller or "user:YOUR_EMAIL"]
    quoted = ", ".join(f'"{member}"' for member in members)
    return f"`impersonators: [{quoted}]`"
