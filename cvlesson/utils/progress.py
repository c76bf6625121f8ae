"""Lets long work say how far it is, to whoever listens for the length of a `with` block."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listening(listener: Listener | None) -> AbstractContextManager[object]:
    return _listener.set(listener)


def task(title: str, total: int) -> AbstractContextManager[Advance]:
    """Yields a function to call, from any thread, with each count of finished units."""
    listener = _listener.get()
    return listener(title, total) if listener else nullcontext(lambda _: None)
