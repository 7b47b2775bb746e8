"""CIFAR-10's official archive: fetching it, and reading its binary batches."""

import hashlib
import http.client
import os
import urllib.request
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import platformdirs

from ocb._util.progress import progress
from ocb._util.validation import require_rows
from ocb.images.labelled import Images

# The binary version: the Python version is made of pickles, which can run code when read.
CIFAR10_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CIFAR10_SHA256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
CIFAR10_BYTES = 170_052_171

BATCHES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
PICKLED_BATCH = "data_batch_1"

_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_RECORD_BYTES = 1 + 3 * 32 * 32


def download_cifar10(folder: str | os.PathLike[str] | None = None) -> Path:
    """Return the path of CIFAR-10's archive (170 MB), downloading it if it is not there yet.

    A broken download goes on from where it stopped, in this call or the next. The archive's SHA-256
    checksum is verified each time. ``folder`` is by default the user's cache folder.
    """
    folder = platformdirs.user_cache_path("ocb") if folder is None else Path(folder)
    archive = folder / "cifar-10-binary.tar.gz"
    if not archive.exists():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            _fetch(archive)
        except (OSError, http.client.HTTPException) as error:
            raise OSError(
                f"could not download {CIFAR10_URL} ({error}): try again, or fetch it another way "
                f"and save it as {archive}"
            ) from error
    elif not _is_cifar10(archive):
        raise ValueError(f"{archive} is corrupt, for its checksum is wrong: delete it")
    return archive


def _is_cifar10(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == CIFAR10_SHA256


def _fetch(archive: Path) -> None:
    """Gather the archive in a ``.part`` file, and ask again as long as each request adds to it."""
    part = archive.with_name(f"{archive.name}.part")
    while True:
        before = _size(part)
        try:
            _extend(part)
            break
        except OSError, http.client.HTTPException:
            if _size(part) <= before:
                raise
    if not _is_cifar10(part):
        n_bytes = _size(part)
        part.unlink()
        raise OSError(f"the {n_bytes:,} bytes that arrived have the wrong checksum")
    part.replace(archive)


def _extend(part: Path) -> None:
    start = max(0, min(_size(part), CIFAR10_BYTES) - 1)  # an empty range would be refused
    request = urllib.request.Request(CIFAR10_URL, headers={"Range": f"bytes={start}-"})
    with urllib.request.urlopen(request, timeout=60) as response:
        part.touch()
        with part.open("r+b") as file, progress(CIFAR10_BYTES, "Downloading CIFAR-10") as advance:
            # A server may ignore the range, and send the whole file.
            advance(file.seek(start if response.status == http.HTTPStatus.PARTIAL_CONTENT else 0))
            while file.tell() <= CIFAR10_BYTES and (chunk := response.read(1 << 16)):
                advance(file.write(chunk))
            if response.length and file.tell() < CIFAR10_BYTES:
                raise OSError(f"the connection broke after {file.tell():,} bytes, which are kept")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def decode_batch(file: Path, contents: bytes) -> Images:
    """Read records of one label and three colour planes. ``file`` is named in errors."""
    if not contents or len(contents) % _RECORD_BYTES:
        raise ValueError(
            f"{file} is corrupt: {len(contents):,} bytes are not whole records of {_RECORD_BYTES:,}"
        )
    records = np.frombuffer(contents, np.uint8).reshape(-1, _RECORD_BYTES)
    labels = records[:, 0].astype(np.int64)
    require_rows(f"{file} is corrupt: labels", labels, labels < 10, "be from 0 to 9")
    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Images(np.ascontiguousarray(pixels), labels, tuple(_CLASSES.split()))


def join_batches(source: Path, batches: Mapping[str, Images]) -> tuple[Images, Images]:
    """Return the training and test images, given each batch under its file's name."""
    if missing := [name for name in BATCHES if name not in batches]:
        raise ValueError(f"{source} holds part of CIFAR-10, but is missing {', '.join(missing)}")
    *train, test = (batches[name] for name in BATCHES)
    pixels = np.concatenate([batch.pixels for batch in train])
    return Images(pixels, np.concatenate([batch.labels for batch in train]), test.classes), test
