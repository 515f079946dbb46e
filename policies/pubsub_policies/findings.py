"""What a rule or a probe says about one resource."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Status = Literal["pass", "fail", "warn", "unknown", "waived"]
Evidence = Literal["called", "tested", "read from a policy"]


class Location(NamedTuple):
    file: str
    line: int
    # If the file is in a downloaded module, this is the user's own `module` block that leads to it.
    called_from: "Location | None" = None


@dataclass(slots=True, unsafe_hash=True)
class Finding:
    """Make a changed one with `dataclasses.replace`. It is not frozen only because that triples the cost of each."""

    rule: str
    status: Status
    resource: str
    message: str
    fix: str = ""
    evidence: Evidence | None = None
    # A finding about a plan has the resource's Terraform address, and the plan's file.
    address: str = ""
    source: str = ""
    location: Location | None = None
    # Code reads these fields, and never the message. A setting has the name that Google gives it.
    member: str = ""
    role: str = ""
    setting: str = ""
    # A loss has the name that --confirm takes to accept it, and says whether that was given.
    confirm: str = ""
    confirmed: bool = False
    # The fix includes this Terraform, which is ready to paste.
    hcl: str = ""
    # The Terraform goes into the code of this module call, or into the root module if this is empty.
    hcl_module: str = ""
    # --changed-only sets this on a fault that was there before the plan.
    old: bool = False
    # This grows as the fault gets worse, so that a plan that worsens an old fault does not pass for unchanged.
    # It may give a sensitive number away, so nothing shows it.
    extent: float = field(default=0, repr=False)
