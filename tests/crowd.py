"""A seeded data set whose truth is known, with wrong labels, probability files and four voters."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from tests.toy import CLASSES

VOTERS = ("ann", "bo", "cy", "di")
RUN = ("run", "crowd", "--config", "crowd.toml")
REPLAY = (*RUN, "--replay-votes", "crowd-votes.csv")


def write(folder=".", train=400, dev=200, wrong=0.12, mix=(0.4, 0.3, 0.3), misled=0.0, apart=0.7):
    """Writes crowd.csv, crowd.toml and crowd-votes.csv, and returns the rows by id, with their `truth`.

    On a share `misled` of all examples, both teachers are sure of a wrong class.
    """
    folder, random, size = Path(folder), np.random.default_rng(7), train + dev

    def slipping(labels, chance):
        return (labels + (random.random(size) < chance) * random.integers(1, 3, size)) % 3

    truth, names = random.choice(3, size, p=mix), np.array(CLASSES)
    given = np.where(np.arange(size) < train, slipping(truth, wrong), truth)
    seen = 4 * np.eye(3)[slipping(truth, misled)] + np.log(mix) + random.normal(0, 0.9, (size, 3))
    ids = [f"x{n}" for n in range(size)]
    rows = pd.DataFrame({"id": ids, "text": [f"text {key}" for key in ids], "label": names[given]})
    rows["split"] = ["train"] * train + ["dev"] * dev
    rows.to_csv(folder / "crowd.csv", index=False)
    for name in "ab":
        scores = pd.DataFrame(softmax(seen + random.normal(0, apart, (size, 3)), axis=1), columns=CLASSES)
        scores.assign(id=ids).to_csv(folder / f"crowd-{name}.csv", index=False)
    votes = [
        pd.DataFrame({"id": ids, "voter": name, "label": names[slipping(truth, 0.1)]}) for name in VOTERS
    ]
    pd.concat(votes).to_csv(folder / "crowd-votes.csv", index=False)
    (folder / "crowd.toml").write_text(
        'profile = "cpu"\nteachers = [{posteriors = "crowd-a.csv"}, {posteriors = "crowd-b.csv"}]\n'
        "review = {budget = 60, waves = 3}\nreport.enabled = false\naudit.enabled = false\n"
    )
    return rows.assign(truth=names[truth]).set_index("id")


def load(urc2, **shape):
    rows = write(**shape)
    urc2("ingest", "crowd", "crowd.csv", "--labels", ",".join(CLASSES))
    return rows


def answers(folder, ids, voter):
    """A file of what this voter says of these examples."""
    votes = pd.read_csv(Path(folder) / "crowd-votes.csv")
    votes[votes["id"].isin(ids) & (votes["voter"] == voter)].to_csv(Path(folder) / "sheet.csv", index=False)
    return Path(folder) / "sheet.csv"


def fixed_and_broken(urc2, rows):
    was, now = (
        labels == rows["truth"] for labels in (rows["label"], urc2.labels("crowd").loc[rows.index, "label"])
    )
    return int((now & ~was).sum()), int((was & ~now).sum())
