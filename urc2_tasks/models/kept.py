"""A model that stays loaded from one job to the next, where one process runs several that need it."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Model = TypeVar("Model")
_models: ContextVar[dict[Hashable, Any] | None] = ContextVar("models", default=None)


@contextmanager
def keeping_models() -> Iterator[None]:
    models: dict[Hashable, Any] = {}
    token = _models.set(models)
    try:
        yield
    finally:
        _models.reset(token)
        if models:
            models.clear()
            gc.collect()  # Models sit in reference cycles, and the next job needs their memory.


def kept(key: Hashable, load: Callable[[], Model]) -> Model:
    """Outside `keeping_models`, it loads every time."""
    if (models := _models.get()) is None:
        return load()
    if key not in models:
        models[key] = load()
    model: Model = models[key]
    return model
