"""Scoring's peak memory for ten times the rows, with a model too small to hide a growth."""

from benchmarks.speed.measure import measured, show
from benchmarks.speed.subjects import Subjects
from urc2_tasks.models.teacher.classifier import Classifier
from urc2_tasks.models.teacher.score import score

SIZES = (10_000, 100_000)


def memory(subjects: Subjects) -> None:
    print("Scoring with a tiny random model")
    with subjects.model("tiny") as checkpoint:
        classifier = Classifier(checkpoint, subjects.settings.max_length, subjects.target)
        budget = subjects.settings.scoring.token_budget
        for texts in [subjects.anli(subjects.some(size)).texts for size in SIZES]:
            with measured() as cost:
                score(classifier, (0, 1, 2), texts, "fp32", budget, lambda done, total: None)
            show(f"{len(texts[0]):,} pairs", cost)
