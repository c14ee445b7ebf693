"""One exception for each lks_status."""


class Error(Exception):
    """Any failure in Lockstep. Raised as such only for a bug in it."""


class Invalid(Error, ValueError):
    """A bad model, input or file."""


class Failed(Error, RuntimeError):
    """A step failed while it ran, as on an index out of range."""


class FileError(Error, OSError):
    """The system refused a read or a write."""


class OutOfMemory(Error, MemoryError):
    """An allocation failed."""


class Unavailable(Error, RuntimeError):
    """A device or a back end is missing."""


class Misuse(Error, TypeError):
    """An unknown option, a value that it does not take, or a call that is not allowed."""


class Cancelled(Error):
    """`Model.cancel` ended the call."""


class Note(UserWarning):
    """Something that the user should hear, such as a skipped weight."""


BY_STATUS = {1: Invalid, 2: Failed, 3: FileError, 4: OutOfMemory, 5: Unavailable, 7: Misuse, 8: Cancelled}
