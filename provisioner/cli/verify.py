"""`verify` and `audit`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from provisioner.cli import options
from provisioner.cli.check import cdc_option

if TYPE_CHECKING:
    from provisioner.cloud import Cloud
    from provisioner.spec import Migration


@click.command()
@options.migrations
@options.target
@click.option(
    "--credentials-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="KEY",
    help="Act as the account with this JSON key, as the connector will.",
)
@click.option("--no-probe", is_flag=True, help="Only read: skip the delivery test and its throw-away topic.")
@click.option("--wait", type=options.Duration(), default="0s", help="How long to wait for new grants to spread.")
@click.option(
    "--confirm",
    "confirmed",
    multiple=True,
    metavar="NAME",
    help="Accept a gap in subscription NAME of a stream that was handed over. Repeatable.",
)
@options.output_format()
def verify(
    names: tuple[str, ...],
    every: bool,
    target: str | None,
    credentials_file: Path | None,
    no_probe: bool,
    wait: int,
    confirmed: tuple[str, ...],
    output_format: str,
) -> int:
    """Prove that a live stream matches its spec.

    Needs no Terraform and no state, and never publishes to, pulls from or seeks the stream.
    """
    from provisioner import fleet, spec
    from provisioner.errors import BadInput
    from provisioner.report import Report, emit
    from provisioner.verify import Verifier
    from provisioner.verify.read import keyfile
    from provisioner.watch import inspection, recording
    from pubsub_policies.losses import accept_losses, unused_confirmations
    from pubsub_policies.waivers import apply_waivers

    migrations = spec.load_many(names, every, target)
    if confirmed and (managed := next((one for one in migrations if not one.spec.handed_over), None)):
        provision = f"provisioner provision {managed.reference} --confirm NAME"
        raise BadInput(f"{managed.path} was not handed over, so accept its gap with `{provision}`.")
    key = keyfile.read(credentials_file) if credentials_file else None
    verifier = Verifier(migrations=migrations)

    def work(cloud: "Cloud", migration: "Migration") -> Report:
        accepted = []
        if migration.spec.handed_over:
            # No `provision` runs on such a stream, so this is where its gaps are recorded and accepted.
            found = inspection.inspect(verifier.watcher.read(verifier.projects.of(cloud), migration), migration)
            named = {gap.resource: gap for gap in accept_losses(found.findings(), confirmed) if gap.confirmed}
            accepted = [named[path] for path in recording.accept(found, named)]
        # Accepting a gap changes labels, and then the read that the migrations share may be out of date.
        stream = None if accepted else verifier.read(cloud, migration, key)
        result = verifier.verify(cloud, migration, stream=stream, probe=not no_probe, key=key, wait=wait)
        findings = apply_waivers([*accepted, *result.findings], migration.waivers)
        return Report(findings, lead=result.lines, data={"verified": result.lines})

    report = fleet.run(migrations, work)
    report.findings += unused_confirmations(report.findings, confirmed)
    if len(migrations) > 1:
        unverified = "delivery (--no-probe), and where the connectors run" if no_probe else "where the connectors run"
        report.closing.append(f"Not verified: {unverified}.")
    return emit(report, output_format)


@click.command()
@click.argument("project")
@click.option("--target", type=click.Choice(["gcp", "sandbox"]), default="gcp", show_default=True)
@cdc_option
@click.option("--waivers", type=click.Path(path_type=Path), metavar="FILE", help="A YAML list of accepted faults.")
@options.output_format()
def audit(project: str, target: str, cdc: tuple[str, ...], waivers: Path | None, output_format: str) -> int:
    """Run the rules on a whole live project.

    Only reads, and needs no spec.
    """
    import re

    from provisioner.cloud import Cloud, errors
    from provisioner.errors import BadInput
    from provisioner.gate.waivers import read_waivers
    from provisioner.report import Report, emit
    from provisioner.target import open_target
    from provisioner.verify.audit import audit as run
    from pubsub_policies.scope import scope_hint
    from pubsub_policies.waivers import apply_waivers

    # An old project's id may start with its domain.
    if not re.fullmatch(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]", project):
        raise BadInput(f'"{project[:64]}" is not a project id. Give the id, such as acme-prod, not its name or number.')
    accepted = read_waivers(waivers) if waivers else ()
    with open_target(target) as opened, errors.explained():
        result = run(Cloud(opened, project, None), cdc)
        findings = apply_waivers(result.findings, accepted)
        closing = [result.line, *scope_hint(findings, cdc), *opened.notice]
        return emit(Report(findings, target, closing=closing), output_format)
