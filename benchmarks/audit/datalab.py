"""python -m benchmarks.audit.datalab FILE OUT ENCODER: cleanlab's audit, as its text tutorial does it."""

import sys

import numpy as np
import pandas as pd
from cleanlab import Datalab
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

KINDS = ("label", "near_duplicate", "outlier")


def scores(rows: pd.DataFrame, vectors: np.ndarray) -> pd.DataFrame:
    """For every row, where more is worse."""
    model = LogisticRegression(max_iter=400)
    probabilities = cross_val_predict(model, vectors, rows["label"], method="predict_proba")
    lab = Datalab(
        {"text": rows["text"].tolist(), "label": rows["label"].tolist()}, label_name="label", verbosity=0
    )
    lab.find_issues(pred_probs=probabilities, features=vectors)
    issues = lab.get_issues()
    return pd.DataFrame({kind: 1 - issues[f"{kind}_score"].to_numpy() for kind in KINDS})


if __name__ == "__main__":
    from sentence_transformers import SentenceTransformer

    file, out, encoder = sys.argv[1:]
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    scores(table, SentenceTransformer(encoder).encode(table["text"].tolist())).to_csv(out, index=False)
