"""Files that stages hand to each other, under a path or an fsspec URL.

An artifact's key contains a hash of everything that went into it. Each attempt fills a folder of its own and
then writes the key's manifest; the first manifest wins, so half-finished or late work is never read.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from urc2_tasks.errors import DamagedError, Urc2Error
from urc2_tasks.home import private_folder
from urc2_tasks.memory import give_back
from urc2_tasks.storage import Credentials, fetched, open_url

CODE_VERSION = version("urc2")
FORMAT = 1
MANIFEST = "manifest.json"
ROW_GROUP = 100_000
RISING = ["example_id", "revision_id", "position"]

Facts = dict[str, Any]


class StoredFile(BaseModel):
    bytes: int
    sha256: str
    replaces: str | None = None
    """The checksum that it had before an erasure, for as long as the new file may not be in place."""


class _Versioned(BaseModel):
    format: int = FORMAT


class Manifest(_Versioned):
    key: str
    folder: str
    """The winning attempt's folder, relative to the artifact root."""
    files: dict[str, StoredFile]
    facts: Facts
    """What the stage wants known about its output, such as the precision that it chose."""
    code_version: str
    created_at: datetime


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(to_jsonable_python(parts), sort_keys=True).encode()).hexdigest()[:24]


def table_fingerprint(table: pd.DataFrame) -> str:
    """Depends on the values alone, not on the version of pandas or Arrow that holds them."""
    digest = hashlib.sha256()
    for name in table.columns:  # The JSON of [name, values], a part at a time.
        digest.update(f"[{json.dumps(name)}, [".encode())
        for start in range(0, len(table), ROW_GROUP):
            values = json.dumps(table[name].iloc[start : start + ROW_GROUP].tolist(), default=list)
            digest.update((", " * bool(start) + values[1:-1]).encode())
        digest.update(b"]]")
    return digest.hexdigest()[:24]


class Store:
    def __init__(self, root: str, credentials: Credentials | None = None) -> None:
        self.credentials = credentials or {}
        self.fs, self._root = open_url(root, self.credentials)
        self.is_local = isinstance(self.fs, LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def url(self, name: str) -> str:
        return self.path(name) if self.is_local else str(self.fs.unstrip_protocol(self.path(name)))

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def fetched(self, name: str | Path) -> AbstractContextManager[Path]:
        """A user's file or folder, by path or by a URL that the store's credentials open."""
        return fetched(name, self.credentials)

    def find(self, key: str) -> Manifest | None:
        try:
            text = self.fs.cat_file(self.path(f"{key}/{MANIFEST}"))
            # A newer one must not pass for damaged, and be made again.
            if (found := _Versioned.model_validate_json(text).format) > FORMAT:
                raise Urc2Error(f"{self.url(key)} has format {found}, newer than {FORMAT}. Upgrade urc2.")
            return Manifest.model_validate_json(text)
        except (FileNotFoundError, ValidationError):
            return None

    def get(self, key: str) -> Manifest:
        manifest = self.find(key)
        if manifest is None:
            self._forget_if_unreadable(key)
            raise DamagedError(f"The artifact {self.url(key)} is missing.")
        return manifest

    def forget(self, key: str) -> None:
        """Drop the manifest, so that the artifact is made again. Pruning removes the files."""
        self.unlink(f"{key}/{MANIFEST}")

    def unlink(self, name: str) -> None:
        """Remove one file or link, if it is there."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def remove(self, name: str) -> None:
        self.forget(name)
        with suppress(FileNotFoundError):
            self.fs.rm(self.path(name), recursive=True)

    def finished_under(self, prefix: str) -> list[str]:
        """The artifacts directly under it. With a depth, an object store would be asked for each folder."""
        root = self.path(prefix)
        found = self.fs.find(root, maxdepth=2 if self.is_local else None)
        below = (path.removeprefix(f"{root}/").split("/") for path in found)
        return sorted(f"{prefix}/{parts[0]}" for parts in below if parts[1:] == [MANIFEST])

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """Every file under the prefix, by its name in the store."""
        found = self.fs.find(self.path(prefix), detail=True).items()
        files = (
            (path.removeprefix(f"{self._root}/"), info) for path, info in found if info["type"] == "file"
        )
        return {name: info["size"] for name, info in files if "/releases/latest/" not in name}

    def keys(self, prefix: str = "") -> list[str]:
        """Those of all finished artifacts."""
        found = (
            name.removesuffix(f"/{MANIFEST}") for name in self.sizes(prefix) if name.endswith(f"/{MANIFEST}")
        )
        # A user's model folder may hold a file of that name too.
        return [key for key in found if not any(map(self.names_an_attempt, key.split("/")[2:]))]

    @staticmethod
    def names_an_attempt(folder: str) -> bool:
        return re.fullmatch("[0-9a-f]{12}", folder) is not None

    def make(self, key: str, fill: Callable[[Path], Facts | None]) -> Manifest:
        """The artifact under `key`; `fill` is called with an empty folder only if there is none yet."""
        if manifest := self.find(key):
            return manifest
        self._forget_if_unreadable(key)
        attempt = f"{key}/{uuid.uuid4().hex[:12]}"
        with self._staging(attempt) as folder:
            facts = fill(folder) or {}
            files = {
                path.relative_to(folder).as_posix(): _describe(path)
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }
        ours = Manifest(
            key=key,
            folder=attempt,
            files=files,
            facts=facts,
            code_version=CODE_VERSION,
            created_at=datetime.now(UTC),
        )
        try:
            self.write_manifest(ours, replace=False)
        except FileExistsError:
            # A write that the client repeats can meet its own first try.
            if self.get(key).folder != attempt:
                self.remove(attempt)
        return self.get(key)

    def put_table(self, prefix: str, table: pd.DataFrame) -> str:
        """Store a table under a key made from its content, and return the key."""
        key = f"{prefix}/{table_fingerprint(table)}"
        self.make(key, lambda folder: save_table(folder, table))
        return key

    def table(
        self,
        key: str,
        name: str = "rows",
        columns: Sequence[str] | None = None,
        *,
        without: Sequence[str] = (),
    ) -> pd.DataFrame:
        with self._parquet(key, name) as file:
            wanted = file.schema_arrow.names if columns is None else columns
            give_back(size := file.metadata.num_rows)
            frame = _frame(file, [column for column in wanted if column not in without])
        give_back(size)
        return frame

    def batches(self, key: str, name: str, size: int) -> Iterator[pd.DataFrame]:
        with self._parquet(key, name) as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield pd.DataFrame(batch.to_pydict(), dtype=object)

    def blocks(self, key: str, file_name: str) -> Iterator[bytes]:
        with self._checked(key, file_name) as file:
            yield from iter(lambda: file.read(1 << 20), b"")

    @contextmanager
    def _parquet(self, key: str, name: str) -> Iterator[pq.ParquetFile]:
        with self._checked(key, f"{name}.parquet") as file:
            yield pq.ParquetFile(file)

    @contextmanager
    def _checked(self, key: str, file_name: str) -> Iterator[Any]:
        manifest = self.get(key)
        path = self.path(f"{manifest.folder}/{file_name}")
        with self._checking(manifest), self.fs.open(path, "rb") as file:
            _check(file, manifest.files[file_name], path)
            file.seek(0)
            yield file

    @contextmanager
    def folder(self, key: str) -> Iterator[Path]:
        """The artifact's files on a local disk, for libraries that read nothing else."""
        manifest = self.get(key)
        with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
            folder = Path(self.path(manifest.folder) if self.is_local else scratch)
            for name, stored in manifest.files.items():
                path = self.path(f"{manifest.folder}/{name}")
                with self._checking(manifest):
                    if not self.is_local:
                        (folder / name).parent.mkdir(parents=True, exist_ok=True)
                        self.fs.get_file(path, str(folder / name))
                    with (folder / name).open("rb") as file:
                        _check(file, stored, path)
            yield folder

    def verify(self, key: str, manifest: Manifest | None = None) -> None:
        """Raises DamagedError like a reader, but changes nothing."""
        if (manifest := manifest or self.find(key)) is None:
            raise DamagedError(f"The manifest of {self.url(key)} is missing or cut short.")
        for name, stored in manifest.files.items():
            path = self.path(f"{manifest.folder}/{name}")
            if not self.fs.exists(path):
                raise DamagedError(f"{path} is missing.")
            with self.fs.open(path, "rb") as file:
                _check(file, stored, path)

    def rewrite(self, name: str, table: pd.DataFrame, counted_in: str | None = None) -> None:
        """Replace a table under the name by which readers know it. Only for erasure.

        The artifact stays whole wherever this is cut off. `counted_in` names a fact with each table's size.
        """
        folder, _, file_name = name.rpartition("/")
        manifest = self.find(folder.rpartition("/")[0])
        stored = manifest.files.get(file_name) if manifest and manifest.folder == folder else None
        with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
            save_table(Path(scratch), table)
            file = Path(scratch, "rows.parquet")
            # A damaged file must not get a checksum that passes.
            if manifest and stored and (was := self.checksum(name)) in (stored.sha256, stored.replaces):
                manifest.files[file_name] = _describe(file).model_copy(update={"replaces": was})
                if counted_in:
                    manifest.facts[counted_in][Path(file_name).stem] = len(table)
                self.write_manifest(manifest)
            with file.open("rb") as new:
                self.put(name, new)

    def as_artifact(self, name: str) -> Manifest:
        """A manifest for a small file that has none."""
        content, (folder, _, file) = self.read(name), name.rpartition("/")
        stored = StoredFile(bytes=len(content), sha256=hashlib.sha256(content).hexdigest())
        about = {"facts": {}, "code_version": CODE_VERSION, "created_at": datetime.now(UTC)}
        return Manifest.model_validate({"key": name, "folder": folder, "files": {file: stored}, **about})

    def checksum(self, name: str) -> str | None:
        """None if there is no such file."""
        try:
            with self.fs.open(self.path(name), "rb") as file:
                return _sha256(file)
        except FileNotFoundError:
            return None

    def put(self, name: str, source: BinaryIO) -> None:
        """Write a file of any size so that a reader sees all of it or none."""
        path = self.path(name)
        draft = str(Path(path).with_name(f".{uuid.uuid4().hex}")) if self.is_local else path
        if self.is_local:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        with self.fs.open(draft, "wb") as file:
            shutil.copyfileobj(source, file, 1 << 22)
        if self.is_local:
            Path(draft).replace(path)

    def write_manifest(self, manifest: Manifest, *, replace: bool = True) -> None:
        text = manifest.model_dump_json(indent=1)
        self.write(f"{manifest.key}/{MANIFEST}", text, replace=replace)

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(self.path(name)))

    def write(self, name: str, text: str, *, replace: bool = True) -> None:
        """Write a small file so that a reader sees all of it or none."""
        if not self.is_local:
            try:
                self.fs.pipe_file(self.path(name), text.encode(), mode="overwrite" if replace else "create")
            except OSError as error:  # s3fs reports a failed precondition as EINVAL.
                if not replace and self.exists(name):
                    raise FileExistsError(name) from error
                raise
            return
        path = Path(self.path(name))
        self._make_private(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            draft.write_text(text, "utf-8")
            (os.replace if replace else os.link)(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def link(self, name: str, target: str) -> None:
        """Point a symbolic link at a folder. Object stores have no links, so there this does nothing."""
        if self.is_local:
            path = Path(self.path(name))
            draft = path.with_name(f".{uuid.uuid4().hex}")
            draft.symlink_to(os.path.relpath(self.path(target), path.parent))
            draft.replace(path)

    def is_unreadable(self, key: str) -> bool:
        return self.exists(f"{key}/{MANIFEST}") and self.find(key) is None

    def _make_private(self, name: str) -> None:
        """A root that holds other things stays open, so each folder in it is closed from the start."""
        if "/" in name:
            private_folder(self.path(name.partition("/")[0]))

    def _forget_if_unreadable(self, key: str) -> None:
        if self.is_unreadable(key):
            self.forget(key)

    @contextmanager
    def _checking(self, manifest: Manifest) -> Iterator[None]:
        try:
            yield
        except (DamagedError, FileNotFoundError) as error:
            if self.find(manifest.key) == manifest:
                self.forget(manifest.key)
            raise DamagedError(
                f"A file of {self.url(manifest.folder)} is gone or fails its checksum."
            ) from error

    @contextmanager
    def _staging(self, attempt: str) -> Iterator[Path]:
        if not self.is_local:
            with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
                yield Path(scratch)
                for path in filter(Path.is_file, Path(scratch).rglob("*")):
                    self.fs.put_file(str(path), self.path(f"{attempt}/{path.relative_to(scratch)}"))
            return
        folder = Path(self.path(attempt))
        self._make_private(attempt)
        folder.mkdir(parents=True)
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def save_table(folder: Path, table: pd.DataFrame, name: str = "rows") -> None:
    """Ids are kept as their differences. A dictionary would only add to those, and to measures."""
    ids = table.select_dtypes("int64").columns.intersection(RISING)
    table.to_parquet(
        folder / f"{name}.parquet",
        index=False,
        compression="zstd",
        row_group_size=ROW_GROUP,
        use_dictionary=table.select_dtypes(exclude="number").columns.tolist(),
        column_encoding=dict.fromkeys(ids, "DELTA_BINARY_PACKED") or None,
    )


def _frame(file: pq.ParquetFile, columns: list[str]) -> pd.DataFrame:
    """Where a column goes on as it was, such as the round's name, its groups of rows share their memory."""
    table = file.read(columns) if file.num_row_groups < 2 or not columns else file.read_row_group(0, columns)
    parts = [table]
    for group in range(1, file.num_row_groups if columns else 0):
        pairs = zip(
            parts[-1].columns, file.read_row_group(group, columns, use_threads=False).columns, strict=True
        )
        its = [
            last if pa.types.is_large_string(last.type) and last.equals(new) else new for last, new in pairs
        ]
        parts.append(pa.table(its, schema=table.schema))
    frame: pd.DataFrame = pa.concat_tables(parts).to_pandas()
    return frame


def _describe(path: Path) -> StoredFile:
    with path.open("rb") as file:
        return StoredFile(bytes=path.stat().st_size, sha256=hashlib.file_digest(file, "sha256").hexdigest())


def _sha256(file: Any) -> str:
    digest = hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


def _check(file: Any, stored: StoredFile, path: str) -> None:
    if _sha256(file) not in (stored.sha256, stored.replaces):
        raise DamagedError(f"{path} fails its checksum.")
