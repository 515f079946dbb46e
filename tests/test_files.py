import os
import stat

import pytest

from provisioner.formats import files


def test_a_file_at_the_limit_is_read_and_one_over_it_is_refused(tmp_path):
    path = tmp_path / "input"
    path.write_bytes(b"x" * 1000)
    assert files.read_capped(path, 1000) == b"x" * 1000
    with pytest.raises(files.UnreadableFile, match=r"input: the file is over the limit of 999 bytes\. Split it\."):
        files.read_capped(path, 999, "Split it.")


def test_an_endless_device_is_refused():
    with pytest.raises(files.UnreadableFile, match="over the limit"):
        files.read_capped("/dev/zero", 1000)


@pytest.mark.parametrize(("name", "reason"), [("absent", "No such file or directory"), (".", "Is a directory")])
def test_a_file_that_cannot_be_opened_is_bad_input(tmp_path, name, reason):
    with pytest.raises(files.UnreadableFile) as raised:
        files.read_capped(tmp_path / name, 1000)
    assert (raised.value.reason, raised.value.exit_code) == (reason, 2)


def test_a_private_file_loses_the_wider_mode_that_it_had(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text("an older and longer plan")
    path.chmod(0o644)
    files.write_private(path, b"token")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"token", 0o600)


def test_a_private_write_to_a_pipe_goes_through():
    reading, writing = os.pipe()
    files.write_private(f"/dev/fd/{writing}", b"token")
    assert os.read(reading, 10) == b"token"
    os.close(reading)
    os.close(writing)
