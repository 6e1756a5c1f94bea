"""URC² from Python: `audit` or `curate` a frame, or work on a lasting dataset as the command line does."""

from importlib import import_module
from typing import TYPE_CHECKING

from urc2_tasks.errors import InputError, Urc2Error

if TYPE_CHECKING:
    from urc2_tasks.api.audit import audit
    from urc2_tasks.api.curate import curate
    from urc2_tasks.api.labels import Relabelled, export, labels, query, relabel
    from urc2_tasks.api.predict import load_ensemble
    from urc2_tasks.api.rounds import Sql, ingest, poll
    from urc2_tasks.api.runs import RunResult, certify, configure, run
    from urc2_tasks.datasets.ingest import Ingested
    from urc2_tasks.formats.readers.hub import HuggingFace

__all__ = ["InputError", "Urc2Error", "audit", "curate", "load_ensemble"]
__all__ += ["certify", "configure", "export", "ingest", "labels", "poll", "query", "relabel", "run"]
__all__ += ["HuggingFace", "Ingested", "Relabelled", "RunResult", "Sql"]

_MODULES = {
    "api.audit": ["audit"],
    "api.curate": ["curate"],
    "api.labels": ["Relabelled", "export", "labels", "query", "relabel"],
    "api.predict": ["load_ensemble"],
    "api.rounds": ["Sql", "ingest", "poll"],
    "api.runs": ["RunResult", "certify", "configure", "run"],
    "datasets.ingest": ["Ingested"],
    "formats.readers.hub": ["HuggingFace"],
}

if not TYPE_CHECKING:  # A type checker then still reports a mistyped name.

    def __getattr__(name: str) -> object:
        """Each part is imported when it is first used, so that `import urc2` is quick."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"urc2_tasks.{module}"), name)
        raise AttributeError(f"module 'urc2' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
