"""Errors that the command line shows as a message and an exit code, never as a traceback."""


class ProvisionerError(Exception):
    exit_code: int


class Refused(ProvisionerError):
    """The request is understood, and doing it would be wrong or needs consent."""

    exit_code = 1


class BadInput(ProvisionerError):
    """A file, flag or name is wrong. The message gives the place, the value, the limit and the fix."""

    exit_code = 2


class CannotFinish(ProvisionerError):
    """Something outside the input stopped the work, so the outcome is not known."""

    exit_code = 3
