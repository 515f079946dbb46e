"""Makes Terraform and Python both act as the `deployer` that a spec names."""

from dataclasses import replace

from google.api_core import exceptions

from provisioner import progress
from provisioner.cloud import Cloud, errors
from provisioner.errors import CannotFinish
from provisioner.formats import suggest
from provisioner.spec import Migration
from provisioner.target import Target
from pubsub_policies.roles import TOKEN_CREATOR


def cloud_for(target: Target, migration: Migration) -> Cloud:
    """Connect to a migration's project as its deployer, if it has one. The result's `target` acts as it too."""
    operator = Cloud(target, migration.project, migration.region)
    email = migration.spec.deployer
    if email is None:
        return operator
    acting = target.shared.get(("deployer", email), lambda: _target_as(operator, email))
    return Cloud(acting, migration.project, migration.region)


def _target_as(operator: Cloud, email: str) -> Target:
    target = operator.target
    try:
        credentials = operator.as_account(email).credentials
    except (exceptions.Forbidden, exceptions.NotFound) as error:
        if not target.rehearsal:
            raise CannotFinish(_how_to_impersonate(operator, email, error)) from error
        progress.say(f"The sandbox has no deployer {email} that you may impersonate, so this rehearsal runs as you")
        return target
    environment = target.terraform_environment_as(email)
    return replace(target, credentials=lambda: credentials, terraform_environment=environment)


def _how_to_impersonate(operator: Cloud, email: str, error: exceptions.GoogleAPICallError) -> str:
    member = operator.member() or "user:YOUR_EMAIL"
    options = ["--member", member, "--role", TOKEN_CREATOR]
    grant = suggest.shell("gcloud", "iam", "service-accounts", "add-iam-policy-binding", email, *options)
    return (
        f"Could not impersonate the deployer {email}: {errors.message_of(error).rstrip('.')}.\n"
        f"Check that the account exists, and have its owner run {grant}."
    )
