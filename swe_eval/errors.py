"""The errors that cross package boundaries, named for whose fault they are."""


class InputError(Exception):
    """Something that the user gave is wrong. The message names the place and the remedy."""


class InfrastructureError(Exception):
    """The engine, an environment or a provider failed. Never counted against the agent."""


class DiskFull(Exception):
    """Nothing that runs on a full disk can be trusted, so the whole run stops."""


class Cancelled(BaseException):
    """The run was interrupted. Like KeyboardInterrupt, it passes `except Exception`."""
