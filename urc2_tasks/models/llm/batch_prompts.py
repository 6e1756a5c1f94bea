"""Group prompts (HCC §4.1.2): several examples in one question, and reading whatever comes back."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from urc2_tasks.config import LlmSettings
from urc2_tasks.methods.self_consistency import NO_CLASS
from urc2_tasks.models.llm.prompts import PLAIN_DECORATION, Prompt, PromptTemplate
from urc2_tasks.models.llm.reasoning import without_reasoning
from urc2_tasks.task import Task, fold

DECORATION = PLAIN_DECORATION + "`,;:-[](){}|"
NUMBERED = re.compile(
    r"\W*(?:(?:text|sentence|example|item) )?#?(\d{1,6})\W*?[.):|=>-](?:[.):|=>]|-(?!\d))*(.*)", re.IGNORECASE
)
RUN_ON = re.compile(r" (?=\d{1,3}[.)] )")
"""Some models cannot write a line break."""
BEFORE_ANSWER = re.compile("->|=>|→|:| - ")


@dataclass(frozen=True)
class Item:
    texts: tuple[str, ...]
    likeliest: int
    """The specialised model's class. Items that share it are asked together."""
    options: tuple[int, ...]
    hinted: bool = False


class BatchTemplate(PromptTemplate):
    def __init__(self, settings: LlmSettings, task: Task) -> None:
        super().__init__(settings.model_copy(update={"answer_format": "plain"}), task)
        loose = [_loosely(reply) for reply in self.replies]
        self._loose = {word: n for n, word in enumerate(loose) if loose.count(word) == 1}

    def group_prompt(self, items: Sequence[Item]) -> Prompt:
        words = sorted((self.replies[option] for option in _options(items)), key=fold)
        lines = self._opening()
        lines += [f"{word}: {self.meanings[word]}" for word in words if word in self.meanings]
        lines += [self._options(words), ""]
        if len(items) == 1:
            return Prompt(("\n".join([*lines, self._item(items[0])]),))
        lines += [f"{n}. {' '.join(self._item(item).splitlines())}" for n, item in enumerate(items, 1)]
        lines += [
            "",
            f"Reply with exactly {len(items)} lines: each one's number, a full stop and its option.",
        ]
        return Prompt(("\n".join(lines),))

    def is_complete(self, answer: str) -> bool:
        """A list may go on after any line."""
        return False

    def read(self, reply: str, items: Sequence[Item], *, cut_short: bool = False) -> list[int]:
        """A class for each item, or `NO_CLASS`. Order alone places answers only when all are there."""
        lines, allowed = _lines(without_reasoning(reply)), _options(items)
        if cut_short and lines and self._could_go_on(lines[-1]):
            lines.pop()
        numbered: defaultdict[int, set[int]] = defaultdict(set)
        bare = []
        for line in lines:
            if self._exactly(line) == NO_CLASS and (match := NUMBERED.fullmatch(line)):
                numbered[int(match[1])].add(self._named(match[2]))
            else:
                bare.append(self._named(line))
        if any(named - {NO_CLASS} for named in numbered.values()):
            first = 0 if 0 in numbered and len(items) not in numbered else 1
            said = [numbered[n] - {NO_CLASS} for n in range(first, first + len(items))]
            found = [its.pop() if len(its) == 1 else NO_CLASS for its in said]
        else:
            places = [n for n, one in enumerate(bare) if one != NO_CLASS]
            whole = len(places) == len(items) == places[-1] - places[0] + 1
            found = [bare[n] for n in places] if whole else [NO_CLASS] * len(items)
        return [one if one in allowed else NO_CLASS for one in found]

    def _item(self, item: Item) -> str:
        return self._question(item.texts) + f"\nSuggested: {self.replies[item.likeliest]}" * item.hinted

    def _exactly(self, text: str) -> int:
        return self._positions.get(fold(text), self._loose.get(_loosely(text), NO_CLASS))

    def _named(self, text: str) -> int:
        """A model may repeat the example before its answer. Words inside the quotes are not the answer."""
        marks = (mark for mark in BEFORE_ANSWER.finditer(text) if text.count('"', 0, mark.start()) % 2 == 0)
        tails = [text[mark.end() :] for mark in marks if not text[: mark.start()].endswith("Suggested")]
        return next(
            (found for part in [text, *tails] if (found := self._exactly(part)) != NO_CLASS), NO_CLASS
        )

    def _could_go_on(self, line: str) -> bool:
        match = NUMBERED.fullmatch(line)
        start = _loosely(match[2] if match else line)
        return any(word != start and word.startswith(start) for word in map(_loosely, self.replies))


def _options(items: Sequence[Item]) -> set[int]:
    return {option for item in items for option in item.options}


def _loosely(word: str) -> str:
    return fold(word.strip(DECORATION).replace("_", " "))


def _lines(reply: str) -> list[str]:
    try:
        value = json.loads(reply.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        return [f"{key}: {answer}" for key, answer in value.items()]
    if isinstance(value, list):
        return list(map(str, value))
    lines = [line.strip() for line in reply.splitlines() if line.strip()]
    return RUN_ON.split(lines[0]) if len(lines) == 1 else lines
