"""What identifies this code: stored results record both."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.3.0"


@functools.cache
def source_hash() -> str:
    """A hash of the package's code and layouts, which changes between commits as well."""
    folder = Path(__file__).parents[1]
    paths = sorted(path for kind in ("py", "cu", "lay") for path in folder.rglob(f"*.{kind}"))
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
