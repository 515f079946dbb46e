"""`validate` judges specs offline, for editors and pre-commit."""

import click

from provisioner.cli import options


@click.command()
@options.migrations
@options.output_format()
def validate(names: tuple[str, ...], every: bool, output_format: str) -> int:
    """Judge specs by their keys and the rules, offline.

    It needs no Terraform and no credentials. A shared file, whose name starts with _, stands for every spec in
    migrations/. Only `plan` can tell whether an edit would lose changes, because that depends on what is live.
    """
    from provisioner import report
    from provisioner.spec import offline

    return report.emit(offline.validate(names, every), output_format)
