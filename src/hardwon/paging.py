"""One page of a long list."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

_Item = TypeVar("_Item")


class Page(NamedTuple, Generic[_Item]):
    items: Sequence[_Item]
    total: int
    """How many there are on all pages together."""
