"""The exceptions that stand for a user's mistake."""


class UtopiaError(Exception):
    """Bad input or set-up. The message names the cause and what to do; commands print it with no traceback."""


class FramesLost(UtopiaError):
    """A video lacks frames that no second try will bring back. What was made of the frames before it is sound."""
