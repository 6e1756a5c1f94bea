"""Model-written sentences on three topics, with a fault of every kind that an audit finds."""

import random
from itertools import product

import pandas as pd

from tests.topics import THINGS

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>{{ 6 * 7 }}"
OPENINGS = (
    "Yesterday I saw",
    "My neighbour told me about",
    "We never liked",
    "There is a photo of",
    "Please bring",
)
ENDINGS = (
    "near the old station",
    "before the rain began",
    "that she had in town",
    "for the weekend",
    "once more",
)
FAULTS = {
    "empty": ("", "junk"),
    "placeholder": ("N/A", "junk"),
    "misread": ("We never liked the cafÃ© near the old station", "junk"),
    "mashed": ("qzxv jkwq plmz vbnx", "junk"),
    "german": ("Wir haben gestern Abend leider keine Antwort von Ihnen bekommen", "junk"),
    "stray": ("Quarterly earnings exceeded analysts' forecasts, lifting semiconductor shares", "outlier"),
    "mail": ("Please bring the soup, and write to ann@example.org", "personal_data"),
}


def rows():
    """A third of the vendor south's labels are wrong."""
    chance, found = random.Random(0), []
    for name, things in THINGS.items():
        for thing, (opening, ending) in product(things, zip(OPENINGS, ENDINGS, strict=True)):
            for text in (
                f"{opening} the {thing} {ending}.",
                f"A {thing}, {chance.choice(ENDINGS)}! {opening} it.",
            ):
                vendor = "south" if chance.random() < 0.25 else "north"
                is_wrong = vendor == "south" and chance.random() < 1 / 3
                label = chance.choice(sorted(set(THINGS) - {name})) if is_wrong else name
                found.append((f"x{len(found)}", text, label, name, vendor))
    table = pd.DataFrame(found, columns=["id", "text", "label", "truth", "vendor"])
    extra = {
        **{key: text for key, (text, _) in FAULTS.items()},
        "copy": table["text"][0].upper(),
        "typo": table["text"][2].replace("neighbour", "nieghbour"),
        "markup": f"Please bring the pizza {MARKUP}",
    }
    more = pd.DataFrame(
        {"id": extra.keys(), "text": extra.values(), "label": "food", "truth": "food", "vendor": "north"}
    )
    return pd.concat([table, more]).set_index("id")


def load(urc2):
    """As the dataset toy, with n-grams for its teacher."""
    table = rows().drop(index="empty")
    table.drop(columns="truth").to_csv("messy.csv")
    urc2("ingest", "toy", "messy.csv")
    settings = [
        "teachers=[{ngrams = true}]",
        "report.enabled=false",
        "loop.max_iterations=1",
        "review.budget=0",
    ]
    urc2("configure", "toy", "--config=cpu", *(f"--set={one}" for one in settings))
    return table
