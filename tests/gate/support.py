import json
from pathlib import Path

from click.testing import CliRunner

from provisioner.cli.check import check as command
from pubsub_policies.plan import parse_plan
from tests.support import Ran

CASES = Path(__file__).with_name("cases")


def plan_of(case):
    return parse_plan((CASES / case / "plan.json").read_bytes())


def check(*arguments, stdin=None):
    """`provisioner check`, in this process."""
    result = CliRunner().invoke(
        command, list(map(str, arguments)), input=stdin, standalone_mode=False, catch_exceptions=False
    )
    return Ran(result.return_value, result.stdout, result.stderr)


def objections(*arguments, stdin=None):
    """The exit code, and every finding but the passes."""
    ran = check("--format=json", *arguments, stdin=stdin)
    return ran.code, [each for each in json.loads(ran.stdout)["findings"] if each["status"] != "pass"]
