"""`sandbox`: the local stand-in for Google Cloud."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from provisioner import folders, progress
from provisioner.cli import options
from provisioner.errors import BadInput

_acting_as = click.option(
    "--as",
    "account",
    metavar="ACCOUNT",
    help="The account of clients that send no token, as NAME@PROJECT or an email. The default is the operator.",
)
_operator = click.option(
    "--operator", metavar="MEMBER", help="Be this operator, who has no rights until granted, and not the owner."
)


@click.group()
def sandbox() -> None:
    """Run the local stand-in for Google Cloud."""


@sandbox.command("exec", context_settings={"allow_interspersed_args": False})
@_acting_as
@_operator
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def execute(account: str | None, operator: str | None, command: tuple[str, ...]) -> int:
    """Run a command with Terraform and Google's clients pointed at the sandbox."""
    import signal
    import subprocess

    from provisioner.engine import toolchain

    tools = toolchain.environment()
    if (toolchain.cache() / f"opentofu-{toolchain.PINS['opentofu']}").exists():
        tools["PATH"] = os.pathsep.join([str(toolchain.opentofu().parent), tools["PATH"]])
    with _opened(account, operator) as environment:
        try:
            child = subprocess.Popen(command, env=environment | tools)
        except OSError as error:
            raise BadInput(f"Cannot run {command[0]}: {error.strerror}.") from error
        # Ctrl-C reaches the child from the terminal, and a second one would stop Terraform from saving its state.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: child.send_signal(received))
        code = child.wait()
    return code if code >= 0 else 128 - code


@sandbox.command()
@_acting_as
@_operator
def serve(account: str | None, operator: str | None) -> None:
    """Keep the sandbox running until Ctrl-C, and print the shell settings that point at it."""
    import shlex
    import signal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _opened(account, operator) as environment, suppress(KeyboardInterrupt):
        lines = [f"unset {name}" for name in os.environ if name not in environment]
        lines += [f"export {name}={shlex.quote(text)}" for name, text in environment.items() if os.getenv(name) != text]
        click.echo("\n".join(lines))
        progress.say(f"The sandbox is at {environment['PUBSUB_EMULATOR_HOST']}. Ctrl-C stops it.")
        while True:
            signal.pause()


@sandbox.command()
def reset() -> None:
    """Forget all that the sandbox holds, and its Terraform state."""
    from provisioner.sandbox import session

    session.reset(folders.work_folder())
    click.echo("The sandbox is empty.")


@sandbox.command()
@click.option("--project", required=True, help="The project whose clock moves. Each has its own.")
@click.argument("duration", type=options.Duration())
def advance(project: str, duration: int) -> None:
    """Move a project's clock on, to rehearse an outage.

    Backlogs age and expire as if DURATION, such as 20h, had passed. Only `sandbox reset` moves it back.
    """
    from datetime import UTC, datetime

    from provisioner.sandbox import session

    with session.join(folders.work_folder()) as joined:
        try:
            joined.advance(project, duration)
        except session.SandboxError as error:
            raise BadInput(str(error)) from error
        click.echo(f"In {project} it is now {datetime.fromtimestamp(joined.now(project), UTC):%Y-%m-%d %H:%M} UTC.")


@sandbox.command("set")
@click.option("--project", help="The one project to change. The default is all of them.")
@click.argument("settings", nargs=-1, metavar="[SWITCH=VALUE]...")
def set_switches(project: str | None, settings: tuple[str, ...]) -> None:
    """Set fault switches, and print those that are set.

    A value is JSON, as in latency=0.05 or forbid_keys=true. SWITCH=null puts one back.
    """
    import json

    from provisioner.sandbox import session

    values = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        try:
            values[name] = json.loads(value)
        except ValueError:
            raise BadInput(f"{setting}: write SWITCH=VALUE with a JSON value, such as latency=0.05.") from None
    with session.join(folders.work_folder()) as joined:
        try:
            now = joined.request("POST", "sandbox/switches", {"project": project, "settings": values})
        except session.SandboxError as error:
            raise BadInput(str(error)) from error
    click.echo(json.dumps(now, indent=2))


@contextmanager
def _opened(account: str | None, operator: str | None) -> Iterator[dict[str, str]]:
    from dataclasses import replace

    from provisioner.sandbox import session

    with session.join(folders.work_folder()) as joined:
        if operator:
            joined = replace(joined, operator=_member(operator))
        try:
            with joined.admitting(_member(account) if account else joined.operator) as opened:
                yield opened.environment()
        except session.SandboxError as error:
            raise BadInput(str(error)) from error


def _member(account: str) -> str:
    if ":" in account:
        return account
    name, _, domain = account.partition("@")
    if not (name and domain):
        raise BadInput(f"{account} is not an account. Give an email, or NAME@PROJECT for a service account.")
    if "." not in domain:
        return f"serviceAccount:{account}.iam.gserviceaccount.com"
    return f"serviceAccount:{account}" if domain.endswith(".gserviceaccount.com") else f"user:{account}"
