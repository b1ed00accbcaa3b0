"""Clients' ids."""

import numbers

Client = str | int


def client_name(client: Client) -> str:
    """The id as text, which is the client's name in a round."""
    if isinstance(client, bool) or not isinstance(client, str | numbers.Integral):
        raise TypeError(f"a client's id must be a string or an integer, not {client!r}")
    # A file's name can hold bytes that are not text.
    return str(client).encode(errors="backslashreplace").decode()
