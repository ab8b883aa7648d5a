"""A small memory for values that never change, which threads may share."""

from collections import OrderedDict
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(OrderedDict[_Key, _Value]):
    """Keeps only the values that came last."""

    def __init__(self, size: int) -> None:
        self._size = size

    def keep(self, key: _Key, value: _Value) -> _Value:
        self[key] = value
        if len(self) > self._size:
            self.popitem(last=False)
        return value
