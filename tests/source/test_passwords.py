"""No mistake on the command line brings a password into the output."""

import pytest
from click.testing import CliRunner

from provisioner.cli.author import init
from provisioner.cli.measure import measure
from provisioner.errors import BadInput, CannotFinish

pytestmark = pytest.mark.fast

URL = "postgresql://meter:hunter2@127.0.0.1:9/shop"
OPTIONS = ["--over", "1m", "--out", "tables.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shop", URL, *OPTIONS], "too many arguments"),
        (["postgresql://meter@127.0.0.1:9/shop", "hunter2", *OPTIONS], "too many arguments"),
        (["host=127.0.0.1", "password=hunter2", *OPTIONS], "too many arguments"),
        (["tables.csv", "--over", "1m", "--out", URL], "'--out' was given"),
        (["1m", "--over", URL, "--out", "tables.csv"], "'--over' was given"),
        (["shop", *OPTIONS, "--connector", URL], "'--connector' was given"),
        (["shop", *OPTIONS, "--table", URL], "'--table' was given"),
        ([f"--{URL}", *OPTIONS], "An option is unknown"),
        ([URL, *OPTIONS, "--password=hunter2"], "No such option"),
        ([URL, *OPTIONS, "-phunter2"], "No such option"),
    ],
)
def test_measure_never_echoes_a_password(arguments, message):
    ran = CliRunner().invoke(measure, arguments)
    assert ran.exit_code == 2
    assert message in ran.output
    assert "hunter2" not in ran.output


@pytest.mark.parametrize(
    "arguments",
    [
        [URL],
        ["shop", URL],
        ["shop", "--source", URL],
        ["shop", "--from", URL],
        ["shop", "--from", URL.replace("postgresql", "oracle")],
        ["shop", "--from", URL.removeprefix("postgresql://")],
        ["shop", "--from", "host=127.0.0.1 password=hunter2"],
    ],
)
def test_init_never_echoes_a_password(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = CliRunner().invoke(init, arguments)
    assert isinstance(ran.exception, SystemExit | BadInput | CannotFinish)
    assert ran.exit_code != 0
    assert "hunter2" not in f"{ran.output} {ran.exception}"
    assert list(tmp_path.iterdir()) == []
