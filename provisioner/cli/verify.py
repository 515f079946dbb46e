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
@click.option("--no-probe", is_flag=True, help="Only read: skip the delivery test and its temporary topic.")
@options.no_source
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
    no_source: bool,
    wait: int,
    confirmed: tuple[str, ...],
    output_format: str,
) -> int:
    """Check that a live stream matches its spec.

    Needs no Terraform and no state, and never publishes to, pulls from or seeks the stream. If the spec has a
    `source`, it checks that database too, with the password in DB_PASSWORD.
    """
    from provisioner import fleet, source
    from provisioner.errors import BadInput
    from provisioner.formats import suggest
    from provisioner.report import Report, emit
    from provisioner.verify import Verifier
    from provisioner.verify.read import keyfile
    from provisioner.watch import inspection, recording
    from pubsub_policies.losses import accept_losses, unused_confirmations
    from pubsub_policies.waivers import apply_waivers

    loaded = fleet.load(names, every, target)
    migrations = loaded.migrations
    for migration in migrations:
        if confirmed and not migration.spec.handed_over:
            provision = suggest.command("provision", migration, "--confirm", "NAME")
            raise BadInput(f"{migration.path} was not handed over, so accept its gap with {provision}.")
    key = keyfile.read(credentials_file) if credentials_file else None
    verifier = Verifier(migrations=migrations)

    def work(cloud: "Cloud", migration: "Migration") -> Report:
        readings = verifier.watcher.read(verifier.projects.of(cloud), migration)
        accepted = []
        if confirmed:
            found = inspection.inspect(readings, migration)
            named = {gap.resource: gap for gap in accept_losses(found.findings(), confirmed) if gap.confirmed}
            accepted = [named[path] for path in recording.accept(found, named)]
        # Accepting a gap changes labels, and then the read that the migrations share may be out of date.
        stream = None if accepted else verifier.read(cloud, migration, key)
        database = source.check_source(migration, skip=no_source)
        result = verifier.verify(
            cloud, migration, stream=stream, probe=not no_probe, key=key, wait=wait, source=database
        )
        if any(finding.rule == inspection.RULE and finding.status == "fail" for finding in result.findings):
            recording.keep_unmanaged_gaps(inspection.inspect(readings, migration))
        findings = apply_waivers([*accepted, *result.findings], migration.waivers)
        return Report(findings, lead=result.lines, data={"verified": result.lines})

    report = fleet.run(migrations, work, broken=loaded.broken)
    report.findings += unused_confirmations(report.findings, confirmed)
    if len(migrations) + len(loaded.broken) > 1:
        unverified = "the data itself, whether publishers set ordering keys, and where the connectors run"
        if no_source:
            unverified = f"the databases (--no-source), {unverified}"
        elif not all(migration.spec.source for migration in migrations):
            unverified = f"the database of each spec with no `source`, {unverified}"
        if no_probe:
            unverified = f"delivery (--no-probe), {unverified}"
        report.closing.append(f"Not verified: {unverified}.")
    return emit(report, output_format)


@click.command()
@click.argument("scopes", nargs=-1, required=True, metavar="PROJECT... | folders/ID | organizations/ID")
@click.option("--target", type=click.Choice(["gcp", "sandbox"]), default="gcp", show_default=True)
@cdc_option
@click.option("--waivers", type=click.Path(path_type=Path), metavar="FILE", help="A YAML list of accepted faults.")
@options.output_format()
def audit(scopes: tuple[str, ...], target: str, cdc: tuple[str, ...], waivers: Path | None, output_format: str) -> int:
    """Run the rules on live projects, as one estate.

    A folder or an organisation stands for every project under it. Only reads, and needs no spec.
    """
    from provisioner.cloud import errors
    from provisioner.gate.waivers import read_waivers
    from provisioner.report import Report, emit
    from provisioner.target import open_target
    from provisioner.verify import audit as auditing
    from pubsub_policies.scope import scope_hint
    from pubsub_policies.waivers import apply_waivers

    paths = list(dict.fromkeys(map(auditing.path_of_scope, scopes)))
    accepted = read_waivers(waivers) if waivers else ()
    with open_target(target) as opened, errors.explained():
        result = auditing.audit(opened, paths, cdc)
        findings = apply_waivers(result.findings, accepted)
        closing = [*result.lines, *scope_hint(findings, cdc), *opened.notice]
        return emit(Report(findings, target, closing=closing, data={"projects": result.projects}), output_format)
