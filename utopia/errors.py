"""The one exception that stands for a user's mistake."""


class UtopiaError(Exception):
    """Bad input or set-up. The message names the cause and what to do; commands print it with no traceback."""
