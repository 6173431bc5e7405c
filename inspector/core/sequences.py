"""Sequences whose items are created on access."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar, overload

T = TypeVar("T")


class LazySequence(Sequence[T]):
    """Adds negative indices, slices and IndexError to a subclass's `__len__` and `get_item`."""

    @abstractmethod
    def get_item(self, index: int) -> T:
        """Return the item at `index`, where 0 <= index < len(self)."""

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        selection = range(len(self))[index]
        return (
            self.get_item(selection)
            if isinstance(selection, int)
            else [self.get_item(item_index) for item_index in selection]
        )
