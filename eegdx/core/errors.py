"""Errors that are shown as one message, without a traceback."""


class UserError(Exception):
    """A mistake in the input or the settings. The message gives the value, why it cannot work, and what to set."""


class RecordingError(UserError):
    """One recording cannot be used. The message becomes its `reason`, so it names no path, subject or header text."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a GPU ran out of memory.

    The message is checked, because only some of these errors have their own class, and that class needs torch.
    """
    return isinstance(error, RuntimeError) and any(text in str(error) for text in ("out of memory", "ALLOC_FAILED"))


def require(name: str, value: object, valid: bool, wanted: str) -> None:
    if not valid:
        raise UserError(f"{name} is {value!r}, which cannot work. Set {wanted}.")
