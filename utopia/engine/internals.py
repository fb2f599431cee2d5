"""The one door to mmengine's private attributes, for what it offers no public way to do."""

from typing import Any

_READ = object()


def internal(owner: object, name: str, value: Any = _READ) -> Any:
    """Get or set an attribute that must be there. Setting one that mmengine had renamed would silently do nothing."""
    if not hasattr(owner, name):
        raise RuntimeError(f"mmengine has no {name} any more. Install the release that requirements.txt names.")
    if value is not _READ:
        setattr(owner, name, value)
    return getattr(owner, name)
