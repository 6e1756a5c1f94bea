"""URC² from Python: `audit` or `curate` a frame, or predict with a dataset's teachers."""

from urc2_tasks.api.audit import audit
from urc2_tasks.api.curate import curate
from urc2_tasks.api.predict import load_ensemble
from urc2_tasks.errors import InputError, Urc2Error

__all__ = ["InputError", "Urc2Error", "audit", "curate", "load_ensemble"]
