"""The files of a Hugging Face dataset, on a disk or on the hub."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from urc2_tasks.errors import InputError, Urc2Error

PREFIX = "hf:/"
"""Of hf://datasets/OWNER/NAME, also once a Path has made one slash of the two."""
_NAME = re.compile(r"hf://?(?:datasets/)?([\w.-]+(?:/[\w.-]+)?)(?:@([\w./%-]+))?/?", re.ASCII)


@dataclass(frozen=True)
class Files:
    origin: str
    sizes: dict[str, int]
    """By name, in order."""
    fetch: Callable[[str], Path]
    notes: tuple[str, ...] = ()


@contextmanager
def open_files(place: str) -> Iterator[Files]:
    """Downloads go to a folder that is then removed, so that no copy outlives an erasure."""
    if not place.startswith(PREFIX):
        yield _on_disk(Path(place))
        return
    with tempfile.TemporaryDirectory(prefix="urc2-") as scratch:
        yield _on_hub(place, scratch)


def _on_disk(root: Path) -> Files:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. A dataset on the hub is hf://datasets/OWNER/NAME.")
    paths = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [path for name in names if (path := Path(folder, name)).is_file()]
    sizes = {path.relative_to(root).as_posix(): path.stat().st_size for path in sorted(paths)}
    return Files(str(root.resolve() if root.name in ("", "..") else root), sizes, root.joinpath)


def _on_hub(place: str, scratch: str) -> Files:
    from huggingface_hub import HfApi

    if not (named := _NAME.fullmatch(place)):
        raise InputError("A dataset on the hub is hf://datasets/OWNER/NAME, with @REVISION if you like.")
    name, api = named[1], HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
    with _explained(name):
        info = api.dataset_info(name, revision=named[2], files_metadata=True, timeout=60)

    def fetch(file: str) -> Path:
        with _explained(name):
            found = api.hf_hub_download(name, file, repo_type="dataset", revision=info.sha, local_dir=scratch)
            return Path(found)

    sizes = dict(sorted((one.rfilename, one.size or 0) for one in info.siblings or ()))
    return Files(f"hf://datasets/{name}", sizes, fetch, (f"{name} was read at revision {info.sha}.",))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.RevisionNotFoundError:
        raise InputError(f"The dataset {name} has no such revision.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"The hub shows no dataset {name}. Check the name; for a private or gated one, set HF_TOKEN."
        ) from None
    except Exception as error:  # Its message may hold a signed URL, or a proxy's password.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise Urc2Error(
            f"Could not fetch {name} from the hub ({cause}). Check the network and the HF_… variables."
        ) from None
