import numpy as np
import pytest

from tests.teachers import colours
from tests.tiny_teachers import COLOURS, tiny_teacher
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.models import int8
from urc2_tasks.models.teacher import classifier, score
from urc2_tasks.runner.local import curate

pytestmark = pytest.mark.models


@pytest.mark.skipif(not int8.is_available(), reason="int8 needs AVX2")
def test_shards_share_one_loaded_model_and_one_choice_of_int8(home, tmp_path, monkeypatch):
    space, loads, fits = Workspace.open(), [], []
    load, fit = classifier._load_model, int8.quantised
    monkeypatch.setattr(classifier, "_load_model", lambda *given: loads.append(given) or load(*given))
    monkeypatch.setattr(int8, "quantised", lambda *given: fits.append(1) or fit(*given))
    monkeypatch.setattr(score, "native_low_precisions", lambda device: [])
    limits = {"INT8_LEAST_ROWS": 48, "INT8_LEAST_WIDTH": 32, "FITTED_ROWS": 10, "CLOSE_CALL": 0}
    for name, value in limits.items():
        monkeypatch.setattr(score, name, value)
    colours.load(space, colours.table())
    teachers = [("model", tiny_teacher(tmp_path / name, name, COLOURS)) for name in ("roberta", "bert")]

    def scores(*settings):
        known = set(space.store.keys("toy/scores"))
        curate(space, "toy", colours.settings(teachers, "dry_run=true", "scoring.shard_size=20", *settings))
        keys = [key for key in space.store.keys("toy/scores") if key not in known]
        chances = np.concatenate([space.store.table(key).select_dtypes("floating") for key in keys])
        return [space.store.get(key).facts["precision"] for key in keys], np.sort(chances, axis=None)

    precisions, found = scores("scoring.precision=auto", "scoring.min_agreement=0.5")
    assert (precisions, len(loads), len(fits)) == (["int8"] * 6, 2, 2)
    assert 0 < np.abs(found - scores()[1]).max() < 0.01
