"""Files that wait for a person: uploads that are not confirmed yet, and those that the inbox refused."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from urc2_tasks import home
from urc2_tasks.core.workspace import Workspace
from urc2_tasks.datasets.inbox_folder import Inbox, InboxFile
from urc2_tasks.datasets.ingest import Ingested, ingest
from urc2_tasks.datasets.settings import check_name
from urc2_tasks.errors import InputError
from urc2_tasks.formats.io.files import open_bytes
from urc2_tasks.formats.read import ReadOptions
from urc2_tasks.ledger import inbox_files
from urc2_tasks.ledger.db.database import Connection, Ledger
from urc2_tasks.ledger.inbox_files import Arrival, Upload

UPLOADS = "_uploads"
MOST_MB = 50
MOST_BYTES = MOST_MB * 10**6
"""Of a file, also once it is unpacked. It is checked in the memory of the server that everyone shares."""
TOO_LARGE = f"The browser takes at most {MOST_MB} MB, unpacked. Split the file, or drop it in the inbox."
MARKUP = 5
"""A workbook unpacks to so many times the size of its table."""


@dataclass(frozen=True)
class PendingFile:
    record: Upload | Arrival

    @property
    def key(self) -> str:
        if isinstance(self.record, Upload):
            return f"upload-{PurePosixPath(self.record.folder).name}"
        return f"refused-{self.record.id}"

    @property
    def name(self) -> str:
        return PurePosixPath(self.record.file).name

    @property
    def dropped(self) -> InboxFile | None:
        """Its folders in the inbox can name a round and a split."""
        record = self.record
        return InboxFile(record.file, 0, record.created_at) if isinstance(record, Arrival) else None

    @contextmanager
    def fetched(self, inbox: Inbox) -> Iterator[Path]:
        """A local copy. Errors name the file as its owner knows it."""
        stored = self._stored(inbox)
        if inbox.fs.size(inbox.path(stored)) > MOST_BYTES:
            raise InputError(
                f"It has over {MOST_MB} MB, too much to mend here. Correct it, and drop it again."
            )
        with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
            # An erasure may have written it again, in another format.
            copy = Path(scratch, self.name)
            copy = copy.with_suffix(".jsonl") if stored.endswith(".erased.jsonl") else copy
            inbox.fs.get_file(inbox.path(stored), str(copy))
            try:
                _check_unpacked(copy)
                yield copy
            except InputError as error:
                raise InputError(str(error).replace(f"{scratch}/", "")) from None

    def settle(self, ledger: Ledger, inbox: Inbox, actor: str) -> None:
        """An upload is deleted. A refused file stays in the archive."""
        if isinstance(self.record, Upload):
            for name in inbox.files(self.record.folder):
                inbox.fs.rm_file(inbox.path(name))
            with suppress(OSError):
                Path(inbox.path(self.record.folder)).rmdir()
        with ledger.write() as connection:
            if isinstance(self.record, Upload):
                inbox_files.remove_upload(connection, self.record.folder)
            else:
                inbox_files.settle(connection, self.record.id, actor)

    def _stored(self, inbox: Inbox) -> str:
        if isinstance(self.record, Upload):
            found = inbox.files(self.record.folder)
        else:
            folder = PurePosixPath("_refused", self.record.file).parent
            name = re.escape(self.name[-200:])
            archived = re.compile(
                rf"{re.escape(str(folder))}/{self.record.id}(-\d+)?-{name}(\.erased\.jsonl)?"
            )
            # Another ledger may have used the same number, and then ours is the longest name.
            found = sorted(filter(archived.fullmatch, inbox.files(str(folder))), key=len)
        if not found:
            raise InputError(f"{self.name} is no longer stored. Upload it again.")
        return found[-1]


def find(connection: Connection, dataset: str, key: str) -> PendingFile:
    refused = [one for one in inbox_files.unsettled(connection, dataset) if one.outcome == "refused"]
    records: list[Upload | Arrival] = [*inbox_files.waiting_uploads(connection, dataset), *refused]
    for file in map(PendingFile, records):
        if file.key == key:
            return file
    raise InputError("That file no longer waits: it was taken or discarded.")


def store(ledger: Ledger, inbox: Inbox, dataset: str, name: str, content: bytes, actor: str) -> PendingFile:
    check_name(dataset)
    name = "".join(c if c.isprintable() else "_" for c in re.split(r"[/\\]", name)[-1]).strip()
    if not name.strip(".") or len(name.encode()) > 200:
        raise InputError("The file's name is empty, or has more than 200 bytes. Rename it.")
    about = {"dataset": dataset, "file": name, "folder": f"{UPLOADS}/{dataset}/{uuid.uuid4().hex[:12]}"}
    if inbox.is_local:
        home.private_folder(inbox.path(UPLOADS), dataset)
    inbox.write(f"{about['folder']}/{name}", content)
    with ledger.write() as connection:
        number = inbox_files.add_upload(connection, actor=actor, **about)
    return PendingFile(Upload(id=number, actor=actor, **about))


def take(
    workspace: Workspace,
    inbox: Inbox,
    dataset: str,
    key: str,
    options: ReadOptions,
    round_name: str | None,
    actor: str,
) -> Ingested:
    with workspace.ledger.read() as connection:
        file = find(connection, dataset, key)
    with file.fetched(inbox) as copy:
        done = ingest(workspace, dataset, [copy], options, round_name=round_name, inbox=inbox, actor=actor)
    file.settle(workspace.ledger, inbox, actor)
    return done


def _check_unpacked(file: Path) -> None:
    """The readers name any other fault."""
    size, suffix = 0, file.suffix.lower()
    with suppress(BadZipFile, pa.ArrowException, OSError):
        if suffix == ".gz":
            with open_bytes(file) as stream:
                size = len(stream.read(MOST_BYTES + 1))
        elif suffix == ".parquet":
            about = pq.read_metadata(file)
            packed = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            size = max(packed, 10 * about.num_rows * about.num_columns)
        else:
            with ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist()) // MARKUP
    if size > MOST_BYTES:
        raise InputError(TOO_LARGE)
