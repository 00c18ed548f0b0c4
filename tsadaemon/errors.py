"""The one error that users are meant to see."""


class InputError(Exception):
    """Bad input. The message names the cause and, where there is one, the fix. Commands exit with 2."""
