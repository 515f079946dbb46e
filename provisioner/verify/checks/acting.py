"""Checks that the verifier could act as the migration's service account."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from google.api_core import exceptions
from google.auth.exceptions import RefreshError

from provisioner.cloud import errors
from provisioner.cloud.errors import REVIEWER, Propagating
from provisioner.formats import suggest
from provisioner.verify import fixes
from provisioner.verify.read.live import LiveStream
from pubsub_policies.findings import Finding, Status
from pubsub_policies.roles import TOKEN_CREATOR


def check(stream: LiveStream) -> Iterator[Finding]:
    if stream.identity.key:
        yield _by_key(stream, stream.identity.key["client_email"])
    elif finding := _by_impersonation(stream):
        yield finding

    account = stream.migration.account
    try:
        stream.policy(("account", account.email))
    except errors.UNREADABLE as error:
        # A borrowed account may be in a project where the operator holds nothing else.
        status: Status = "unknown" if account.managed else "warn"
        finding = errors.unknown(error, "public-access", account.email, "read who may act as it", REVIEWER, status)
        if errors.is_denied(error):
            finding = Propagating.of(finding)
        yield finding


def _by_key(stream: LiveStream, key_owner: str) -> Finding:
    email, refusal = stream.migration.account.email, stream.identity.refusal
    new_key = f"Make a key for this account with {suggest.command('key', stream.migration, '--out', 'FILE')}."
    if key_owner != email:
        return Finding("key-file", "fail", email, f"the key belongs to another account, {key_owner}", new_key)
    if refusal is None:
        return Finding("key-file", "pass", email, "got a token for it by key", evidence="called")
    if isinstance(refusal, RefreshError):
        message = f'the key is refused, so a connector stops with "{refusal.args[0]}"'
        return Propagating("key-file", "fail", email, message, f"A new key can take a minute. {new_key}", "called")
    return errors.unknown(refusal, "key-file", email, "get a token with the key", TOKEN_CREATOR)


def _by_impersonation(stream: LiveStream) -> Finding | None:
    migration, refusal = stream.migration, stream.identity.refusal
    email = migration.account.email
    if stream.identity.means == "opted out":
        message = "the spec says `impersonators: []`, so the account's access was only read from policies"
        fix = "List yourself in impersonators, or give --credentials-file, to see grants from groups and folders too."
        return Finding("permission", "warn", email, message, fix)
    if refusal is None:
        return Finding("permission", "pass", email, "got a token for it by impersonation", evidence="called")
    with suppress(*errors.UNREADABLE):
        account = stream.account()
        if account is None or account.get("disabled"):
            # The `missing` rule reports the cause.
            return None
    if not isinstance(refusal, exceptions.Forbidden | exceptions.NotFound):
        return errors.unknown(refusal, "permission", email, "impersonate the account", TOKEN_CREATOR)

    caller = stream.project.caller()
    if caller in (migration.spec.impersonators or ()):
        fix = f"{fixes.WAIT_FOR_IAM} If it lasts: {fixes.provision(migration)}"
    else:
        fix = f"Put {fixes.impersonators(migration, caller)} in the spec. {fixes.provision(migration)}"
    problem, _ = errors.diagnose(refusal)
    return Propagating("permission", "unknown", email, f"could not impersonate the account: {problem}", fix)


def untested(error: Exception, rule: str, resource: str) -> Finding:
    """Report a call that failed as the account. No role or login of the operator's is at fault."""
    finding = errors.unknown(error, rule, resource, "test the account's access", REVIEWER)
    if isinstance(error, exceptions.Forbidden | exceptions.Unauthorized):
        fix = "A new account or key can take minutes to work: verify again later."
        return Propagating.of(replace(finding, fix=fix))
    return finding
