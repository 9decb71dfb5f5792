"""Checks requests against the vendors' own models of their APIs, as their SDKs ship them."""


class Mismatch(Exception):
    """A request that the vendor's model does not describe."""
