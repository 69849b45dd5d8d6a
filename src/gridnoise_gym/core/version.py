"""The version number and the hash of the source. Stored results record both."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.3.0"


@functools.cache
def source_hash() -> str:
    """Hash the package's code and layouts, to tell apart two commits of the same version."""
    folder = Path(__file__).parents[1]
    paths = sorted(path for kind in ("py", "cu", "lay") for path in folder.rglob(f"*.{kind}"))
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
