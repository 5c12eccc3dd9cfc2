"""Write the files that hold the sandbox's credentials."""

from pathlib import Path


def write_secret(file: Path, text: str) -> Path:
    """Write a new file that only this user can read."""
    file.touch(0o600)
    file.write_text(text)
    return file
