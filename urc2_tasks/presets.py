"""What is known about well-known tasks, so that their native files need no flags."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from urc2_tasks.task import Task, fold


@dataclass(frozen=True)
class Preset:
    task: Task
    unlabelled: frozenset[str]
    """Folded labels that stand for no label."""
    own_texts: tuple[tuple[str, ...], ...]
    """Names of text columns that only this task uses."""
    shared_texts: tuple[tuple[str, ...], ...]
    """Names of text columns that other tasks use as well."""
    id_columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    split_columns: tuple[str, ...]
    nests: tuple[str, ...]
    """Columns in which an object may hold the texts."""

    def is_declared_by(self, labels: Sequence[str]) -> bool:
        """Whether `labels` names each class once. Bare numbers declare a task of their own."""
        return len(labels) == len(self.task.classes) and self.is_named_in(labels)

    def is_named_in(self, labels: Collection[str]) -> bool:
        named = {self.task.class_index(label) for label in labels if not label.isdigit()}
        return named >= set(range(len(self.task.classes)))

    def is_seen_in(self, texts: Sequence[str], labels: Collection[str]) -> bool:
        """Whether a file with these text columns and these labels can only be this task."""
        if len(texts) != len(self.task.fields):
            return False
        seen = {fold(label) for label in labels} - self.unlabelled
        words = {label for label in seen if not label.isdigit()}
        own = tuple(map(fold, texts)) in self.own_texts
        if all(self.task.class_index(label) is not None for label in seen):
            # A two-way task has 0 and 1 too, so numbers count only when the last class is among them.
            return bool(words) or (own and str(len(self.task.classes) - 1) in seen)
        # Beside two of the classes, a stray label is likelier a typing error than a class.
        named = {self.task.class_index(word) for word in words if own or len(word) > 1}
        return len(named - {None}) > 1


NLI = Preset(
    task=Task(
        fields=("premise", "hypothesis"),
        classes=("entailment", "neutral", "contradiction"),
        aliases={
            **dict.fromkeys(("e", "ent", "0"), "entailment"),
            **dict.fromkeys(("n", "neu", "1"), "neutral"),
            **dict.fromkeys(("c", "con", "2"), "contradiction"),
        },
        preset="nli",
    ),
    unlabelled=frozenset({"", "-", "-1", "hidden"}),
    own_texts=(("premise", "hypothesis"), ("context", "hypothesis")),
    shared_texts=(("sentence1", "sentence2"), ("sentence_a", "sentence_b")),
    id_columns=("uid", "pairid", "pair_id"),
    label_columns=("gold_label", "entailment_label", "majority_label"),
    split_columns=("semeval_set",),
    nests=("example",),
)

PRESETS = {"nli": NLI}

# The names that a column is known by, in any task.
TEXT_ROLES = ("text", "text_pair")
"""Then come text_3, text_4, …"""
IDS = ("id", *(name for preset in PRESETS.values() for name in preset.id_columns))
LABELS = (
    "label",
    *(name for preset in PRESETS.values() for name in preset.label_columns),
    "category",
    "class",
)
SPLITS = ("split", *(name for preset in PRESETS.values() for name in preset.split_columns))
SINGLES = ("text", "sentence", "messages", "conversations")
CHOSEN = ("chosen", "rejected")
ANSWER_PAIRS = (
    *(
        (noun + first, noun + second)
        for noun in ("response", "answer", "output", "completion")
        for first, second in (("_a", "_b"), (" a", " b"), ("1", "2"), ("_1", "_2"), (" 1", " 2"))
    ),
    ("conversation_a", "conversation_b"),
    CHOSEN,
)
PROMPTS, CONTEXTS = ("prompt", "instruction", "question", "query"), ("input", "context")
WINNERS = ("winner", "preference", "preferred", "choice")
"""The label, beside such answers."""
PAIRS = (
    *(pair for preset in PRESETS.values() for pair in preset.own_texts + preset.shared_texts),
    TEXT_ROLES,
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("question1", "question2"),
    ("question", "sentence"),
)
VOTERS = ("voter", "reviewer", "annotator", "worker")
VOTER_NAMES = (
    *(name + end for end in ("", "_id", " id", "id") for name in (*VOTERS, "rater")),
    *("assignment:worker_id", "_annotator_id", "_session_id"),
)
"""The last are Toloka's and Prodigy's."""
BY_FILE = "file"
"""In the place of a voter's column, it says that each file is one voter's."""
LISTED, BY_NAME, BY_POSITION = "annotator_labels", "label_counter", "label_count"
KNOWN = (
    *IDS,
    *LABELS,
    *SPLITS,
    *SINGLES,
    LISTED,
    BY_NAME,
    BY_POSITION,
    "label1",
    *chain.from_iterable(PAIRS),
)
