"""The spec's `workload` key."""

from pydantic import Field

from provisioner.spec.fields import Section


class Workload(Section):
    changes_per_second: str | None = Field(None, description="The average rate of changes.")
    change_bytes: str | None = Field(None, description="The average size of one change.")
    batch_size: int = Field(1, description="Changes in one message.")
    tables: str | None = Field(None, description="A CSV file with a row per table, in place of one rate and size.")
