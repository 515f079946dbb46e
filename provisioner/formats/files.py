"""Reads a user's file up to a limit, and writes a file that only its owner can read."""

# `check` imports this module, and loading pathlib would be a twentieth of a small check.
# ruff: noqa: PTH123

import os

from provisioner.errors import BadInput

OWNER_ONLY = 0o600


class UnreadableFile(BadInput):
    """A file is missing, forbidden or too large. `reason` says which, for a caller that words its own message."""

    def __init__(self, path: str | os.PathLike[str], reason: str, fix: str) -> None:
        super().__init__(f"{path}: {reason}. {fix}")
        self.reason = reason


def read_capped(path: str | os.PathLike[str], limit: int, if_too_large: str = "Is it the right file?") -> bytes:
    """Return the file's bytes. A file of more than `limit` bytes is refused with the advice `if_too_large`."""
    too_large = UnreadableFile(path, f"the file is over the limit of {limit:,} bytes", if_too_large)
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            # A pipe or a device reports no size, so the read needs the limit too.
            content = file.read(limit + 1)
    except OSError as error:
        raise UnreadableFile(path, str(error.strerror), "Check the path.") from error
    if len(content) > limit:
        raise too_large
    return content


def write_private(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file that may hold a secret. A file that exists loses its wider mode before it gets the content."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, OWNER_ONLY)
    with open(descriptor, "wb") as file:
        # The path may be a device such as /dev/stdout, whose mode is not ours to change.
        if os.path.isfile(descriptor):  # noqa: PTH113
            os.fchmod(descriptor, OWNER_ONLY)
        file.write(content)
