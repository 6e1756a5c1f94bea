"""What is said to an LLM, and how its answers are read. Nothing here depends on the back end."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.config.llm import INSTRUCTION
from urc2_tasks.errors import InputError, some
from urc2_tasks.methods.self_consistency import NO_CLASS
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.task import Members, Task, fold

# The label is a JSON string, or a bare number where the classes are numbers.
JSON_ANSWER = re.compile(
    r'\{\s*"label"\s*:\s*("(?:[^"\\]|\\.)*"|-?[\d.]+)\s*(?:\}|,(?=\s*(?:"reason"|"?[a-z]*\Z)))'
)
JSON_START = re.compile(r'\{\s*"label"\s*:\s*(?:"((?:[^"\\]|\\.)*)("?)|(-?[\d.]+)([\s,}]?))')
JSON_REASON = re.compile(r'"reason"\s*:\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*)')
"""It may have been cut short."""
USUAL_INSTRUCTIONS = {
    "preference": "Judge which answer is better.",
    "multi_label": "Choose all the classes that apply to the text.",
}
"""They take the place of the default, which speaks of one class and one text."""
USUAL_REASON_TOKENS, MOST_REASON_TOKENS, LONGEST_REASON = 30, 64, 300
PLAIN_DECORATION = "\"'*.! "
PLAIN_SLACK = 8
"""How many characters of such decoration a plain answer may run to."""
PLAIN_ENDINGS = ("", "\n", "\n\n", ".")
BYTES_PER_TOKEN, TOKENS_AROUND_A_TURN = 4, 5
"""Typical of English and of chat templates."""

# Tokenizers normalise their input, which would turn look-alikes into real quotes and special tokens,
# and drop or break lines at the control characters that JSON leaves bare.
LOOK_ALIKES = str.maketrans("\uff02\uff3c\ufe68\uff1c\ufe64\uff1e\ufe65", '"\\\\<<>>')
BARE_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True)
class Prompt:
    turns: tuple[str, ...]
    """Questions alternate with their answers. The last is the question that the model is to answer."""
    head: int = 0
    """How many characters of the first turn are the instruction and the options."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.turns).encode()).hexdigest()

    @property
    def estimated_tokens(self) -> int:
        return sum(len(turn.encode()) // BYTES_PER_TOKEN + TOKENS_AROUND_A_TURN for turn in self.turns)

    def as_messages(self) -> list[dict[str, str]]:
        # No system message: some chat templates refuse one.
        roles = ("user", "assistant")
        return [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(self.turns)]

    def as_text(self) -> str:
        return "".join(f" {turn}\n\n" if n % 2 else f"{turn}\nAnswer:" for n, turn in enumerate(self.turns))


class PromptTemplate:
    """The prompts and answers of one task under one set of settings."""

    ask_for_reason = 'This time add a reason of at most 20 words: {"label":LABEL,"reason":REASON}.\n'

    def __init__(
        self, settings: LlmSettings, task: Task, guidelines: str = "", words: Sequence[str] = ()
    ) -> None:
        """`words` are the answers, where those are not the classes."""
        self._settings, self._task, self._guidelines = settings, task, guidelines
        self.unguided: PromptTemplate = type(self)(settings, task) if guidelines else self
        """The same without the guidelines."""
        self._json = settings.answer_format == "json"
        self.words = words = list(words) or _answer_words(settings, task)
        self._positions = {fold(word): position for position, word in enumerate(words)}
        self.replies = [dumps({"label": word}) if self._json else word for word in words]
        """What the model should say for each class."""
        self.meanings = _meanings(settings, task, words)
        self._written = [_as_bytes(dumps(word)[1:-1] if self._json else word) for word in words]
        self.rotations = _rotations(settings, len(words)) if task.kind == "single_label" else [0]
        """Where the list of options starts, in each of the prompts whose answers are averaged."""
        is_sorted = settings.reads_probabilities and task.kind == "single_label"
        listed = sorted(words, key=fold) if is_sorted else words
        self._heads = {turn: self._head(listed[turn:] + listed[:turn]) for turn in self.rotations}

    def prompt(
        self, texts: Sequence[str], shots: Sequence[Anchor], rotation: int = 0, *, explains: bool = False
    ) -> Prompt:
        turns = []
        for shot in shots:
            turns += [self._turn(shot.texts, rotation), self._reply(shot, rotation)]
        first, *rest = [*turns, self.ask_for_reason * explains + self._turn(texts, rotation)]
        return Prompt((self._heads[rotation] + first, *rest), len(self._heads[rotation]))

    @property
    def without_example(self) -> Prompt:
        return self.prompt([""] * len(self._task.fields), [])

    def parse(self, answer: str, *, cut_short: bool = False) -> int:
        """The position of the class that an answer names, or `NO_CLASS`."""
        answer = without_reasoning(answer)
        if cut_short and len(self.begun(answer) or ()) > 1:
            return NO_CLASS
        for word in _json_labels(answer) if self._json else _plain_labels(answer):
            if fold(word) in self._positions:
                return self._positions[fold(word)]
        return NO_CLASS

    def members(self, answer: str, *, cut_short: bool = False) -> Members | None:
        """The classes that an answer names. None if it cannot be read."""
        return None if (named := self.parse(answer, cut_short=cut_short)) == NO_CLASS else (named,)

    def is_complete(self, answer: str) -> bool:
        """Whether more tokens would be wasted. A whole class name is not enough: 2 may go on to 26."""
        answer = without_reasoning(answer)
        if self._json:
            return JSON_ANSWER.search(answer) is not None
        line = answer.lstrip()
        return "\n" in line or len(line) > max(map(len, self.replies)) + PLAIN_SLACK

    def begun(self, start: str) -> frozenset[int] | None:
        """The classes that an answer with this start can still name. None until the name begins."""
        name, ended = _json_start(start) if self._json else _plain_start(start)
        return self._starting(name, ended) if name.strip(PLAIN_DECORATION) else None

    def spellings(self) -> dict[str, str]:
        """The reply that each likely way of writing one stands for, the exact ones first."""
        replies = sorted(self.replies)
        found = {reply: reply for reply in replies}
        for ending in () if self._json else PLAIN_ENDINGS:
            for reply in replies:
                for spelling in (reply, reply[0].upper() + reply[1:]):
                    found.setdefault(spelling + ending, reply)
        return found

    def _starting(self, name: str, ended: bool) -> frozenset[int]:
        for spelling in (name, name.lstrip(PLAIN_DECORATION), name.strip(PLAIN_DECORATION)):
            begun, whole = _as_bytes(spelling), ended or spelling != name[-len(spelling) :]
            found = [
                n for n, word in enumerate(self._written) if (word if whole else word[: len(begun)]) == begun
            ]
            if found:
                return frozenset(found)
        return frozenset()

    def _head(self, words: Sequence[str]) -> str:
        lines = self._opening()
        lines += [f"Guidelines: {self._quote(self._guidelines)}"] if self._guidelines else []
        lines += [f"{word}: {self.meanings[word]}" for word in words if word in self.meanings]
        if self._settings.option_lists:
            lines.append(self._options(words))
        return "\n".join(lines) + "\n\n"

    def _opening(self) -> list[str]:
        """The instruction, and what the kind of task adds to it."""
        own, words = self._settings.instruction, self.words
        lines = [self._usual_instruction() if own == INSTRUCTION else own.strip()]
        if self._task.kind == "ordinal":
            lines.append(f"The classes are a scale, in this order: {', '.join(map(self._quote, words))}.")
        if self._task.kind == "preference":
            sides = zip(words, self._task.fields[-2:], strict=False)
            lines += [
                f"{self._quote(word)} means that {name.capitalize()} is better." for word, name in sides
            ]
            if others := " or ".join(map(self._quote, words[2:])):
                lines.append(f"{others} means that neither is better.")
        return lines

    def _usual_instruction(self) -> str:
        return USUAL_INSTRUCTIONS.get(self._task.kind, INSTRUCTION)

    def _turn(self, texts: Sequence[str], rotation: int) -> str:
        return self._question(texts)

    def _reply(self, shot: Anchor, rotation: int) -> str:
        return self.replies[_position(shot.label, self._task, "anchors")]

    def _options(self, words: Sequence[str]) -> str:
        if self._json:
            return f'Reply with only the JSON {{"label":LABEL}}, where LABEL is one of {dumps(words)}.'
        return "OPTIONS:" + "".join(f"\n- {word}" for word in words)

    def _question(self, texts: Sequence[str]) -> str:
        fields = zip(self._task.fields, clean(texts, self._settings), strict=True)
        return "\n".join(f"{name.capitalize()}: {self._quote(text)}" for name, text in fields)

    def _quote(self, text: str) -> str:
        """One quoted line, which nothing in the text can end early."""
        text = BARE_CONTROLS.sub(" ", text.translate(LOOK_ALIKES))
        if not self._json:
            # A model that cannot read braces cannot read the backslash of an escape either.
            text = " ".join(text.split()).replace('"', "'")
        return dumps(text)


def reason_in(answer: str) -> str:
    """One short line of printable text, or nothing."""
    match = JSON_REASON.search(without_reasoning(answer))
    written = json.loads(f'"{match[1]}"', strict=False) if match else ""
    return " ".join("".join(one if one.isprintable() else " " for one in written).split())[:LONGEST_REASON]


def check_settings(settings: LlmSettings, task: Task) -> None:
    """Refuse anchors, descriptions and answer words that do not fit the task."""
    _meanings(settings, task, _answer_words(settings, task))
    for number, anchor in enumerate(settings.anchors, start=1):
        anchor_members(anchor, task)
        if len(anchor.texts) != len(task.fields):
            raise InputError(
                f"Anchor {number} of llm.anchors has {len(anchor.texts)} text(s); "
                f"this dataset needs {len(task.fields)}: {', '.join(task.fields)}."
            )


def anchor_members(anchor: Anchor, task: Task) -> Members:
    members = task.members_of(anchor.label)
    return (_position(anchor.label, task, "anchors"),) if members is None else members


def swapped(texts: Sequence[str]) -> tuple[str, ...]:
    """A preference with its two answers the other way round."""
    return *texts[:-2], texts[-1], texts[-2]


def clean(texts: Sequence[str], settings: LlmSettings) -> list[str]:
    """The paper's preprocessing (table 7), as far as the settings ask for it."""
    if settings.ascii_only:
        texts = [unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode() for text in texts]
    limits = dict(enumerate(settings.max_characters))
    return [text[: limits.get(field)] for field, text in enumerate(texts)]


def _answer_words(settings: LlmSettings, task: Task) -> list[str]:
    words = list(task.classes)
    for name, word in settings.answers.items():
        words[_position(name, task, "answers")] = word
    words = [" ".join(word.split()) for word in words]
    owners: dict[str, str] = {}
    for name, word in zip(task.classes, words, strict=True):
        if not word:
            raise InputError(f"llm.answers gives the class {name!r} an empty answer.")
        if (owner := owners.setdefault(fold(word), name)) != name:
            raise InputError(f"llm.answers gives the classes {owner!r} and {name!r} one answer, {word!r}.")
    return words


def _meanings(settings: LlmSettings, task: Task, words: Sequence[str]) -> dict[str, str]:
    return {
        words[_position(name, task, "descriptions")]: " ".join(meaning.split())
        for name, meaning in settings.descriptions.items()
        if meaning.strip()
    }


def _rotations(settings: LlmSettings, classes: int) -> list[int]:
    count = max(1, min(settings.option_lists, classes))
    return [n * classes // count for n in range(count)]


def _position(name: str, task: Task, key: str) -> int:
    position = task.class_index(name)
    if position is None:
        classes = some(task.classes, len(task.classes))
        raise InputError(f"llm.{key} names the class {name!r}; this dataset's classes are {classes}.")
    return position


def _json_labels(answer: str) -> list[str]:
    match = JSON_ANSWER.search(answer)
    try:
        return [json.loads(match[1], parse_int=str, parse_float=str)] if match else []
    except json.JSONDecodeError:
        return []


def _plain_labels(answer: str) -> list[str]:
    line = answer.strip().partition("\n")[0]
    return [line, line.strip(PLAIN_DECORATION)]


def _json_start(start: str) -> tuple[str, bool]:
    """The class name so far, and whether it has ended."""
    match = JSON_START.search(start)
    return (match[1] or match[3] or "", bool(match[2] or match[4])) if match else ("", False)


def _plain_start(start: str) -> tuple[str, bool]:
    line, ending, _ = start.lstrip().partition("\n")
    return line, bool(ending)


def _as_bytes(name: str) -> bytes:
    return name.casefold().encode(errors="surrogateescape")


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
