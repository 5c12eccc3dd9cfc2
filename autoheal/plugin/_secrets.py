"""Read a secret from a mounted file."""

import os
import re
from pathlib import Path

from autoheal.plugin._failures import Rejected


def read_secret(path: str | os.PathLike[str]) -> str:
    """Return the one line of a file, or raise Rejected. Read it for every call: a Secret can change."""
    try:
        secret = Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise Rejected(f"cannot read {path}: {error.strerror}", retryable=True) from None
    # Anything else would make an HTTP library fail with an error that quotes the secret.
    if not re.fullmatch(r"[ -~]+", secret):
        raise Rejected(f"{path} must hold one line of ASCII text (not UTF-16, not empty)", retryable=True)
    return secret
