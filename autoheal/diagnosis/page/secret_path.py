"""Keeps the other users of this machine out of a server on loopback, by a secret in its address."""

import secrets


class SecretPath:
    """The secret is the first part of every path, so relative links and reloads keep it.

    It is not a cookie, because a browser sends those to every port of the host.
    """

    def __init__(self) -> None:
        self.prefix = f"/{secrets.token_hex(16)}"

    def route(self, path: str) -> str | None:
        """Return what follows the secret, from its slash on, or None if the path lacks the secret."""
        expected = f"{self.prefix}/"
        is_known = secrets.compare_digest(path[: len(expected)].encode(), expected.encode())
        return path.removeprefix(self.prefix) if is_known else None
