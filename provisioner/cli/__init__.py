"""The `provisioner` command.

A command's module is imported only when it is asked for, and imports heavy libraries inside its function,
because start-up is most of the time that `check`, `cost` and `--help` take.
"""

import gc
import importlib
import os
import sys

# What an import creates stays in use, and searching it for cycles would take a tenth of a short command's time.
gc.disable()
try:
    import click

    from provisioner.errors import CannotFinish, ProvisionerError
finally:
    gc.freeze()
    gc.enable()

# Each job's commands, in the order that help lists them, and the module of this package that defines each.
JOBS = {
    "Set up a stream": {
        "init": "author",
        "validate": "validate",
        "plan": "lifecycle",
        "provision": "lifecycle",
        "verify": "verify",
        "config": "connect",
        "key": "connect",
    },
    "Gate anyone's Terraform or project": {"check": "check", "audit": "verify"},
    "Forecast the cost": {"measure": "measure", "cost": "cost"},
    "Watch and move changes": {
        "status": "status",
        "peek": "peek",
        "publish": "records",
        "read": "records",
        "snapshot": "backlog",
        "drain": "backlog",
        "replay": "backlog",
    },
    "Change or hand over a stream": {
        "replace": "lifecycle",
        "adopt": "lifecycle",
        "render": "author",
        "destroy": "lifecycle",
    },
    "Tools": {"sandbox": "sandbox", "schema": "author"},
}
COMMANDS = {name: module for commands in JOBS.values() for name, module in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            # Click suggests only the commands that are already loaded, and ours load on demand.
            raise click.NoSuchCommand(error.command_name, possibilities=COMMANDS, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, names in JOBS.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                if command:
                    # Click's own list would cut a long summary short.
                    rows.append((f"{command.name:{width}}", command.get_short_help_str(limit=200)))
            with formatter.section(job):
                formatter.write_dl(rows)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pubsub-provisioner")
def provisioner() -> None:
    """Provision, prove and price Google Pub/Sub streams for change data capture.

    A migration is one stream of database changes: its topics, subscriptions and account. It is described by a spec,
    the file migrations/NAME.yaml. Start with `provisioner init NAME`.

    Exit codes: 0 all well, 1 something failed, 2 bad input, 3 could not finish or could not tell.
    """


def main() -> None:
    """Run a command. One that judges returns its exit code."""
    # gRPC's fork handlers and logs get in the way of the Terraform processes that we start.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Python's default would search the same live objects for cycles hundreds of times, a tenth of a fleet's run.
    gc.set_threshold(100_000)
    try:
        code = provisioner.main(prog_name="provisioner", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except click.Abort:
        click.echo("Interrupted.", err=True)
        code = CannotFinish.exit_code
    except ProvisionerError as error:
        click.echo(str(error), err=True)
        code = error.exit_code
    except OSError as error:
        # This is imported late because pathlib would add a twentieth to a small `check`.
        from provisioner import folders

        click.echo(folders.explain(error), err=True)
        code = CannotFinish.exit_code
    # Spares the interpreter a last search for cycles among all that was imported.
    gc.freeze()
    sys.exit(code or 0)
