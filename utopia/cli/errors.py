"""Ending a command with one clear line in place of a traceback."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from utopia.errors import UtopiaError
from utopia.formats.addresses import without_passwords

_NO_LIBGL = (
    "OpenCV needs libGL, which this machine lacks. Use the headless build: "
    "pip uninstall -y opencv-python && pip install --force-reinstall --no-deps opencv-python-headless"
)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with one line on stderr for a user's mistake or a system error (status 1), or Ctrl-C (status 130).

    Anything else is a bug, and keeps its traceback.
    """
    try:
        yield
    except UtopiaError as error:
        _exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _exit(f"Error: {place}{error.strerror or error}")
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and _is_light_install():
            _exit(f"Error: The light install lacks {error.name}, which this needs. `pip install .` adds the rest.")
        if "libGL" not in str(error):
            raise
        _exit(f"Error: {_NO_LIBGL}")
    except KeyboardInterrupt:
        _exit("Interrupted.", 130)


def _is_light_install() -> bool:
    return importlib.util.find_spec("torch") is None


def _exit(message: str, status: int = 1) -> NoReturn:
    print(" ".join(line.strip() for line in without_passwords(message).splitlines()), file=sys.stderr)
    raise SystemExit(status) from None
