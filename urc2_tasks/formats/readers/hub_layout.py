"""Which files of a Hugging Face dataset make which split of which subset, by the rules of `datasets`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from fsspec.utils import glob_translate

from urc2_tasks.formats.io.files import suffix_of

Names = dict[str, list[str]]
"""The classes behind a column's numbers, by column."""
Document = Callable[[str], Any]
"""The content of one of the dataset's JSON files, by its name."""

DEFAULT, UNNAMED = "default", ""
SUFFIXES = (".parquet", ".arrow", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")
"""Where the card names no files, the commonest of these holds the data. The first wins a tie."""
NOT_DATA = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")
WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "dev"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SHARD = re.compile(r"(?:.*/)?([^/]+)-[0-9]{5}-of-[0-9]{5}[^/]*")
_LISTS = ("feature", "list", "large_list", "sequence", "dtype")


@dataclass(frozen=True)
class Subset:
    """Also called a configuration."""

    splits: dict[str, list[str]]
    """The files of each, under the dataset's own name for it."""
    class_names: Names = field(default_factory=dict)


def role_of(split: str) -> str | None:
    """train, dev or test, for a name such as validation_matched."""
    return WORDS[word] if (word := _split_word(split)) else None


def saved(files: Sequence[str], document: Document) -> Subset | None:
    """What `save_to_disk` wrote, of a DatasetDict or of one Dataset."""
    if "dataset_dict.json" in files:
        folders = {split: f"{split}/" for split in document("dataset_dict.json")["splits"]}
    elif "state.json" in files and "dataset_info.json" in files:
        folders = {UNNAMED: ""}
    else:
        return None
    return Subset(
        {
            split: [folder + one["filename"] for one in document(f"{folder}state.json")["_data_files"]]
            for split, folder in folders.items()
        }
    )


def in_repository(files: Sequence[str], readme: str, document: Document) -> dict[str, Subset]:
    front = re.match(r"\s*---\r?\n(.*?)\r?\n---", readme, re.DOTALL)
    # Every value stays text, or a class named no would be False.
    card = (yaml.load(front[1], yaml.BaseLoader) if front else None) or {}
    infos = document("dataset_infos.json") if "dataset_infos.json" in files else {}
    infos |= {one.get("config_name", DEFAULT): one for one in _listed(card.get("dataset_info"))}
    configs = {one["config_name"]: one for one in _listed(card.get("configs")) if isinstance(one, dict)}
    found = {name: _declared(files, one) for name, one in configs.items()} or _by_folder(files)
    subsets = {}
    for name, splits in found.items():
        only = next(iter(infos.values())) if len(infos) == len(found) == 1 else {}
        features = configs.get(name, {}).get("features") or infos.get(name, only).get("features")
        subsets[name] = Subset(splits, class_names(features))
    return subsets


def class_names(features: Any) -> Names:
    """Of the ClassLabel columns and the lists of them, from features in JSON or as a card has them."""
    columns = (
        features.items() if isinstance(features, dict) else ((one["name"], one) for one in features or ())
    )
    return {column: names for column, feature in columns if (names := _names(feature))}


def _names(feature: Any) -> list[str]:
    if isinstance(feature, list) and len(feature) == 1:
        return _names(feature[0]) if "name" not in feature[0] else []
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel" or "class_label" in feature:
        names = feature.get("class_label", feature).get("names") or []
        if isinstance(names, dict):
            names = [names[str(number)] for number in range(len(names))]
        if not all(isinstance(name, str | int) for name in names):
            raise ValueError("a class's name is not text")
        return list(map(str, names))
    return next((_names(feature[key]) for key in _LISTS if key in feature), [])


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _declared(files: Sequence[str], config: Mapping[str, Any]) -> dict[str, list[str]]:
    folder = f"{PurePosixPath(config['data_dir'])}/".removeprefix("./") if config.get("data_dir") else ""
    if not (entries := _listed(config.get("data_files"))):
        return _by_name(_data([name for name in files if name.startswith(folder)]), folder)
    splits: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        split, patterns = (entry["split"], entry["path"]) if isinstance(entry, dict) else (UNNAMED, entry)
        for pattern in _listed(patterns):
            matches = re.compile(glob_translate(str(PurePosixPath(folder + pattern)))).match
            found = [name for name in files if matches(name) and (name == pattern or not _is_aside(name))]
            # A pattern that matches nothing is reported as a missing file, if its split is read.
            splits[split] += [name for name in found or [folder + pattern] if name not in splits[split]]
    return splits


def _by_folder(files: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """With no word from the card, en/train.csv and de/train.csv are two subsets."""
    data = _data(files)
    folders = dict.fromkeys(name.rpartition("/")[0].partition("/")[0] for name in data)
    if len(folders) > 1 and all(folder and not _split_word(folder) for folder in folders):
        found = {
            folder: _by_name([name for name in data if name.startswith(f"{folder}/")], f"{folder}/")
            for folder in folders
        }
        if not any(UNNAMED in splits for splits in found.values()):
            return found
    return {DEFAULT: _by_name(data, "")}


def _data(files: Sequence[str]) -> list[str]:
    kinds = {name: suffix_of(Path(name)) for name in files if not _is_aside(name)}
    kinds = {name: kind for name, kind in kinds.items() if kind in SUFFIXES}
    counts = Counter([kind for name, kind in kinds.items() if _split_word(name)] or kinds.values())
    commonest = max(SUFFIXES, key=counts.__getitem__)
    return [name for name, kind in kinds.items() if kind == commonest]


def _is_aside(name: str) -> bool:
    path = PurePosixPath(name)
    return path.name in (*NOT_DATA, "README.md") or any(one.startswith((".", "__")) for one in path.parts)


def _by_name(files: Sequence[str], folder: str) -> dict[str, list[str]]:
    """Shards' names count first, then those of folders, then those of files."""
    rules: list[Callable[[str], str | None]] = [
        lambda name: shard[1] if name.startswith("data/") and (shard := _SHARD.fullmatch(name)) else None,
        lambda name: _split_word(name.rpartition("/")[0]),
        lambda name: _split_word(name.rpartition("/")[2]),
    ]
    for rule in rules:
        if any(found := [rule(name.removeprefix(folder)) for name in files]):
            splits = defaultdict(list)
            for name, split in zip(files, found, strict=True):
                splits[split or name].append(name)
            return splits
    return {UNNAMED: list(files)} if files else {}


def _split_word(name: str) -> str | None:
    return next((word for word in re.split(r"[-._ 0-9/]+", name.lower()) if word in WORDS), None)
