"""A source of evidence is one file where the registry looks, and nothing else is edited."""

import pandas as pd

from tests import crowd


def test_a_new_source_is_weighed_by_what_it_is_worth(urc2, add_example):
    rows = crowd.load(urc2, misled=0.15)

    def curate():
        urc2(*crowd.REPLAY, "--set", "approval.max_share=1")
        run = urc2.sql("SELECT max(run_id) AS id FROM run_summary")["id"][0]
        found = urc2.sql(
            f"SELECT value FROM source_reliability WHERE measure = 'old_model' AND run_id = {run}"
        )
        deciders = set(urc2.sql("SELECT decider FROM current_labels WHERE decided_by = 'model'")["decider"])
        fixed, broken = crowd.fixed_and_broken(urc2, rows)
        urc2("undo", "crowd", run)
        return fixed - broken, found["value"].tolist(), deciders

    alone, weights, _ = curate()
    assert weights == []
    add_example("old_model")
    rows["truth"].rename("label").to_csv("old.csv")
    helped, [weight], deciders = curate()
    assert helped > alone + 5
    assert weight > 0.5
    assert deciders == {"crowd-a, crowd-b, old_model"}

    shuffled = rows["truth"].sample(frac=1, random_state=0).to_numpy()
    pd.Series(shuffled, rows.index, name="label").to_csv("old.csv")
    assert abs(curate()[1][0]) < 0.25
