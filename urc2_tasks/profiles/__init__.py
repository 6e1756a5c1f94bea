"""Settings in layers: defaults, the task's preset, a profile, the user's file, then single overrides."""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from inspect import isclass
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, ValidationError, create_model

from urc2_tasks.config import Settings, TeacherSettings
from urc2_tasks.config.sources import INHERITED
from urc2_tasks.config.validation import read_suite
from urc2_tasks.errors import InputError, did_you_mean
from urc2_tasks.methods.language import is_english
from urc2_tasks.models.nvidia import has_gpu
from urc2_tasks.storage import Credentials, check_url, fetched, is_url, open_url
from urc2_tasks.teachers.spec import Files, ModelName, kinds

PROFILES = ("cpu", "gpu", "paper")
PRESETS = ("nli",)
ENGLISH = {"embedding": "intfloat/e5-small-v2"}
MULTILINGUAL = {"embedding": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}

Table = dict[str, Any]


class Layers(BaseModel):
    """What a user has said, before it meets a task's preset and a profile."""

    file: Table = {}
    overrides: list[tuple[str, str]] = []
    """Each KEY=VALUE, with the folder from which its relative paths start."""

    def plus(self, overrides: Sequence[str], credentials: Credentials | None = None) -> "Layers":
        """A suite is read now, and goes where a file's does."""
        layers = self.model_copy(deep=True)
        for one in overrides:
            if one.strip().startswith("validation"):
                _override(layers.file, one)
                _read_suites(layers.file, str(Path.cwd()), credentials)
            else:
                layers.overrides.append((one, str(Path.cwd())))
        return layers

    def sets(self, key: str) -> bool:
        section, _, name = key.partition(".")
        keys = {override.partition("=")[0].strip() for override, _ in self.overrides}
        return name in self.file.get(section, ()) or bool(keys & {key, section})

    def build(self, preset: str | None, default: str | None = None, texts: Iterable[str] = ()) -> Settings:
        """`texts` are a sample of the dataset's, by which the profile's encoder is chosen."""
        own = deepcopy(self.file)
        name = own.pop("profile", None) or default or ("gpu" if has_gpu() else "cpu")
        if name not in PROFILES:
            raise InputError(
                f"The profile {name!r} does not exist; choose from {', '.join(PROFILES)}."
                + did_you_mean(str(name), PROFILES)
            )
        profile = _bundled(name)
        if "teachers" not in own and not is_english(texts):
            profile["teachers"] = [MULTILINGUAL if one == ENGLISH else one for one in profile["teachers"]]
        for_presets = {key: profile.pop(key, {}) for key in PRESETS}
        layers = [_bundled(preset), profile, for_presets[preset]] if preset else [profile]
        values: Table = {}
        for layer in [*layers, own]:
            _merge(values, layer)
        for override, base in self.overrides:
            _override(values, override)
            _anchor_paths(values, base)
        if "profile" in values:
            raise InputError("Choose the profile with --config, not with --set.")
        _inherit(values)
        try:
            checked = _schema().model_validate(values | {"profile": name})
        except ValidationError as error:
            raise InputError(_explain(error)) from None
        return Settings.model_validate(checked.model_dump(mode="json"))


def read_layers(config: str | None, credentials: Credentials | None = None) -> Layers:
    """`config` is a profile's name, a TOML file (whose `profile` key names its profile), or None."""
    if config is None or config in PROFILES:
        return Layers(file={"profile": config})
    with fetched(config, credentials or {}) as path:
        values = _read_file(path)
    base = config.rpartition("/")[0] if is_url(config) else str(path.resolve().parent)
    _anchor_paths(values, base, credentials)
    _read_suites(values, base, credentials)
    return Layers(file=values)


def load_settings(config: str | None, overrides: Sequence[str], *, preset: str | None) -> Settings:
    return read_layers(config).plus(overrides).build(preset)


@cache
def _schema() -> type[Settings]:
    """The settings, with a key under [[teachers]] for each kind of teacher and for nothing else."""
    keys: Table = {key: (kind.setting | None, None) for key, kind in kinds().items()}
    entry = create_model("Teacher", __base__=TeacherSettings, __cls_kwargs__={"extra": "forbid"}, **keys)
    entries = Annotated[tuple[entry, ...], Field(min_length=1)]
    return create_model("Settings", __base__=Settings, teachers=entries)


def _bundled(name: str) -> Table:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))


def _read_file(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. The settings are a TOML file or one of {', '.join(PROFILES)}."
            + did_you_mean(path.name, PROFILES)
        ) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def _anchor_paths(values: Table, base: str, credentials: Credentials | None = None) -> None:
    """Make paths absolute, so that they mean the same in every process. Wrong types are left to pydantic."""
    sources = _tables(values.get("sources"))
    llms = [table.get("llm") for table in (values, *sources)]
    models, file_lists = (
        {key for key, kind in kinds().items() if kind.setting is it} for it in (ModelName, Files)
    )
    for table in sources:
        _anchor_files(table, "labels", base)
    for table in _tables([*_tables(values.get("teachers")), *llms, values.get("label")]):
        for key in table.keys() & {"model", "retriever", *models}:
            table[key] = _anchor_model(table[key], base, credentials)
        if isinstance(names := table.get("encoders"), str | list):
            names = [names] if isinstance(names, str) else names
            table["encoders"] = [_anchor_model(name, base, credentials) for name in names]
        for key in table.keys() & file_lists:
            _anchor_files(table, key, base)


def _anchor_files(table: Table, key: str, base: str) -> None:
    if isinstance(paths := table.get(key), str | list):
        table[key] = [_within(base, str(path)) for path in ([paths] if isinstance(paths, str) else paths)]


def _tables(entries: object) -> list[Table]:
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def _inherit(values: Table) -> None:
    """Start each source's LLM from what [llm] says of the task."""
    for main in _tables([values.get("llm")]):
        for own in _tables([entry.get("llm") for entry in _tables(values.get("sources"))]):
            own |= {key: main[key] for key in INHERITED if key in main and key not in own}


def _read_suites(values: Table, base: str, credentials: Credentials | None) -> None:
    """Put each suite in the place of its file's name. An empty name stands for none."""
    if not isinstance(suites := values.get("validation", {}), dict):
        raise InputError("validation is a section. Name the file as validation.suite.")
    for key, name in suites.items():
        if name == "":
            suites[key] = []
        elif isinstance(name, str):
            with fetched(_within(base, name), credentials or {}) as path:
                suites[key] = read_suite(path)


def _anchor_model(name: Any, base: str, credentials: Credentials | None) -> Any:
    if not isinstance(name, str) or not name or is_url(check_url(name)):
        return name
    fs, folder = open_url(_within(base, name), credentials or {})
    # No hub name starts like these, so such a folder may arrive later.
    return _within(base, name) if name.startswith(("_", ".", "~")) or fs.isdir(folder) else name


def _within(base: str, name: str) -> str:
    path = Path(name).expanduser()
    if is_url(check_url(name)):
        return name
    return f"{base}/{path}" if is_url(base) and not path.is_absolute() else str(base / path)


def _merge(values: Table, layer: Table) -> None:
    for key, value in layer.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _merge(values[key], value)
        else:
            values[key] = value


def _override(values: Table, override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise InputError(f"{override!r} is not of the form KEY=VALUE, such as review.budget=100.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    *parents, last = key.split(".")
    table: Any = values
    try:
        for part in parents:
            table = table[int(part)] if isinstance(table, list) else table.setdefault(part, {})
        table[int(last) if isinstance(table, list) else last] = value
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"There is no setting {key}.{_suggestion(key.split('.'))}") from error


def _explain(error: ValidationError) -> str:
    lines = ["The settings are not valid:"]
    for problem in error.errors():
        parts = list(map(str, problem["loc"]))
        unknown = problem["type"] == "extra_forbidden"
        cause = f"no such setting.{_suggestion(parts)}" if unknown else problem["msg"]
        lines.append(f"  {'.'.join(parts) or 'teachers'}: {cause}")
    return "\n".join(lines)


def _suggestion(parts: Sequence[str]) -> str:
    """The nearest key of the same section, or else one of that name in another."""
    *section, name = parts
    keys = list(_keys(_schema(), (), next((part for part in section if part.isdecimal()), "0")))
    beside = {key[-1]: key for key in keys if list(key[:-1]) == section}
    elsewhere = {key[-1]: key for key in reversed(keys)}
    for known, cutoff in [(beside, 0.7), (elsewhere, 0.85)]:
        for near in get_close_matches(name.casefold(), known, n=1, cutoff=cutoff):
            return f" Did you mean {'.'.join(known[near])!r}?" * (list(known[near]) != list(parts))
    return ""


def _keys(model: type[BaseModel], above: tuple[str, ...], position: str) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (key := (*above, name))
        for kind in (field.annotation, *get_args(field.annotation)[:1]):
            if isclass(kind) and issubclass(kind, BaseModel):
                yield from _keys(kind, key if kind is field.annotation else (*key, position), position)
