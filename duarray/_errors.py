"""The one error that can arise before the backend protocol is loaded."""


class BackendUnavailableError(RuntimeError):
    """A backend or device was asked for and cannot be used. The message says why."""

    __module__ = "duarray.backend"
