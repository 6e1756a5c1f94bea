"""The prompts of a multi-label task: one that asks for the whole set, and one that asks about a class."""

import json
import re
from collections.abc import Sequence

from urc2_tasks.config import Anchor, LlmSettings
from urc2_tasks.models.llm.prompts import PLAIN_DECORATION, PLAIN_SLACK, PromptTemplate, anchor_members, dumps
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.task import JOINER, Members, Task, fold

OPENING = r'\{\s*"labels"\s*:\s*\['
JSON_OPENING = re.compile(OPENING)
JSON_LIST = re.compile(OPENING + r'((?:"(?:[^"\\]|\\.)*"|[^"\]])*)\]')
JSON_ITEM = re.compile(r'\s*"((?:[^"\\]|\\.)*)("?)\s*(,?)')
YES_OR_NO = ("yes", "no")


def template_for(settings: LlmSettings, task: Task, guidelines: str = "") -> PromptTemplate:
    if not task.is_multi_label:
        return PromptTemplate(settings, task, guidelines)
    is_read_locally = settings.reads_probabilities and settings.backend != "openai"
    return (ClassTemplate if is_read_locally else SetTemplate)(settings, task, guidelines)


class SetTemplate(PromptTemplate):
    """The model lists the classes that apply, in the order of their names."""

    ask_for_reason = 'This time add a reason of at most 20 words: {"labels":[...],"reason":REASON}.\n'

    def __init__(self, settings: LlmSettings, task: Task, guidelines: str = "") -> None:
        super().__init__(settings, task, guidelines)
        self.end = len(self.words)
        """Stands for the end of the list, beside the positions of the classes."""
        self.order = sorted(range(self.end), key=lambda one: fold(self.words[one]))
        self.replies = [self._write(members) for members in [*zip(range(self.end)), (), self.order[:2]]]
        marks = (mark for mark in (JOINER, ",", ";") if not any(mark in word for word in self.words))
        self._between = re.compile("|".join(map(re.escape, [*marks, f" {JOINER} "])))

    def members(self, answer: str, *, cut_short: bool = False) -> Members | None:
        listed = self.listed(answer, cut_short=cut_short)
        return None if listed is None else tuple(sorted(set(listed)))

    def listed(self, answer: str, *, cut_short: bool = False) -> list[int] | None:
        """In the answer's own order. None if the list is unfinished, or names anything but classes."""
        answer = without_reasoning(answer)
        names = _json_names(answer) if self._json else self._plain_names(answer, cut_short)
        if names is None:
            return None
        spellings = [[fold(name), fold(name).strip(PLAIN_DECORATION)] for name in names]
        found = [self._positions.get(exact, self._positions.get(bare)) for exact, bare in spellings]
        if found == [None] and {fold(self._none), fold(self._task.no_labels)} & {*spellings[0]}:
            return []
        return None if None in found else [one or 0 for one in found]

    def is_complete(self, answer: str) -> bool:
        answer = without_reasoning(answer)
        if self._json:
            return JSON_LIST.search(answer) is not None
        return "\n" in answer.lstrip() or len(answer) > len(self._write(self.order)) + PLAIN_SLACK

    def possible(self, start: str, place: int) -> frozenset[int] | None:
        """The classes, or `end`, that an answer with this start can have at that place of its list.

        None until it has come that far.
        """
        names, has_ended = _json_start(start) if self._json else self._plain_start(start)
        if place >= len(names):
            return frozenset([self.end]) if has_ended and place == len(names) else None
        name, is_whole = names[place]
        if not name.strip(PLAIN_DECORATION):
            return frozenset(range(self.end)) if self._json or place else None
        is_none = not place and fold(self._none).startswith(fold(name).strip(PLAIN_DECORATION))
        found = self._starting(name, is_whole)
        return found | {self.end} if is_none and not (found and is_whole) else found

    @property
    def _none(self) -> str:
        """The plain word for the empty set. Models leave out the brackets of its default name."""
        bare = self._task.no_labels.strip("()")
        return bare if bare and fold(bare) not in self._positions else self._task.no_labels

    def _reply(self, shot: Anchor, rotation: int) -> str:
        return self._write(anchor_members(shot, self._task))

    def _write(self, members: Sequence[int]) -> str:
        names = sorted((self.words[one] for one in members), key=fold)
        return dumps({"labels": names}) if self._json else f" {JOINER} ".join(names) or self._none

    def _options(self, words: Sequence[str]) -> str:
        words = sorted(words, key=fold)
        if self._json:
            return (
                f'Reply with only the JSON {{"labels":[...]}}, where the list has those of {dumps(words)} '
                "that apply, in that order, and is empty if none does."
            )
        return (
            f"{super()._options(words)}\nReply with those that apply, in that order and separated by "
            f'"{JOINER}", or with "{self._none}".'
        )

    def _plain_names(self, answer: str, cut_short: bool) -> list[str] | None:
        line, ending, _ = answer.lstrip().partition("\n")
        return self._between.split(line) if line and (ending or not cut_short) else None

    def _plain_start(self, start: str) -> tuple[list[tuple[str, bool]], bool]:
        """Each name so far with whether it is whole, and whether the list has ended."""
        line, ending, _ = start.lstrip().partition("\n")
        *whole, last = self._between.split(line)
        has_ended = bool(ending) or (last.endswith(".") and not self._starting(last.lstrip(), False))
        return [*((name.strip(), True) for name in whole), (last.lstrip(), has_ended)], has_ended


class ClassTemplate(PromptTemplate):
    """A local model says yes or no to each class. A prompt's `rotation` is the class that it asks about."""

    def __init__(self, settings: LlmSettings, task: Task, guidelines: str = "") -> None:
        self._named = PromptTemplate(settings, task)
        bare = settings.model_copy(update={"answers": {}, "descriptions": {}})
        super().__init__(bare, task, guidelines, YES_OR_NO)
        self.unguided = ClassTemplate(settings, task) if guidelines else self
        self.rotations = list(range(len(task.classes)))
        self._heads = dict.fromkeys(self.rotations, self._heads[0])

    def _turn(self, texts: Sequence[str], rotation: int) -> str:
        word = self._named.words[rotation]
        meaning = f" ({self._named.meanings[word]})" if word in self._named.meanings else ""
        return f"{self._question(texts)}\nDoes the class {self._quote(word)}{meaning} apply?"

    def _reply(self, shot: Anchor, rotation: int) -> str:
        return self.replies[rotation not in anchor_members(shot, self._task)]

    def _usual_instruction(self) -> str:
        return "Say whether the class applies to the text."


def _json_names(answer: str) -> list[str] | None:
    match = JSON_LIST.search(answer)
    try:
        names = json.loads(f"[{match[1]}]", parse_int=str, parse_float=str) if match else None
    except (ValueError, RecursionError):
        return None
    return None if names is None else list(map(str, names))


def _json_start(start: str) -> tuple[list[tuple[str, bool]], bool]:
    if not (opening := JSON_OPENING.search(start)):
        return [], False
    names, at, goes_on = [], opening.end(), False
    while item := JSON_ITEM.match(start, at):
        names.append((item[1], bool(item[2])))
        at, goes_on = item.end(), bool(item[3])
    has_ended = start[at:].lstrip().startswith("]")
    return names + [("", False)] * (goes_on and not has_ended), has_ended
