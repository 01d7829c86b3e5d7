"""Zip files of JSON and arrays, which are there whole or not at all."""

import json
import os
import secrets
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


def write(path: Path, name: str, contents: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """Write `contents` as the JSON member `name`, and each array as a `.npy` member."""
    text = json.dumps(contents)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(name, text)
                for key, array in arrays.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(file: BinaryIO, name: str) -> tuple[Any, dict[str, np.ndarray]]:
    """The contents and the arrays. A damaged file can raise an error of any type."""
    with zipfile.ZipFile(file) as archive:
        # Members are stored as they are, so reading takes no more memory than the file's size.
        if sum(each.file_size for each in archive.infolist()) > os.fstat(file.fileno()).st_size:
            raise ValueError("it is compressed")
        if (damaged := archive.testzip()) is not None:
            raise ValueError(f"the checksum of {damaged} is wrong")
        members = (each for each in archive.namelist() if each.endswith(".npy"))
        return json.loads(archive.read(name)), {
            each[:-4]: np.lib.format.read_array(archive.open(each), allow_pickle=False)
            for each in members
        }
