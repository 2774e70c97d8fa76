"""Opening users' files of arrays. Each array is mapped, and never loaded whole."""

import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open

from unprobe.errors import UnprobeError
from unprobe.linalg.rows import Matrix

SUFFIXES = (".npy", ".npz", ".safetensors")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".bin", ".joblib")


def arrays_in(path: Path, scratch: Path) -> dict[str, Matrix]:
    """By their names. An `.npz` file is unpacked into `scratch`, as files that go with their last mapping."""
    if not path.exists():
        raise UnprobeError(f"{path} does not exist.")
    if path.is_dir():
        files = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in (".npy", *_PICKLES)]
        return {file.stem: _in_file(file, scratch)[""] for file in files}
    found = _in_file(path, scratch)
    return {path.stem: found[""]} if "" in found and re.fullmatch(r"(layer[_-]?)?\d+", path.stem) else found


def _in_file(path: Path, scratch: Path) -> dict[str, Matrix]:
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        what = "is a pickle, which can run any code" if suffix in _PICKLES else "is no file of arrays"
        raise UnprobeError(f"{path.name} {what}. Give {', '.join(SUFFIXES)}, or a folder of .npy files.")
    try:
        if suffix == ".safetensors":
            with safe_open(str(path), "pt") as stored:
                return {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (it is no dict)
        if suffix == ".npy":
            return {"": npy.open_memmap(path, mode="r")}
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _unpacked(archive, name, scratch) for name in archive.namelist()}
    except (ValueError, EOFError, SafetensorError, zipfile.BadZipFile) as error:
        if "Python objects" in str(error):
            raise UnprobeError(f"{path.name} holds a pickle, which can run any code. Save plain arrays.") from None
        raise UnprobeError(f"{path.name} is damaged, or is no {suffix} file: {error}.") from None


def _unpacked(archive: zipfile.ZipFile, name: str, scratch: Path) -> np.ndarray:
    scratch.mkdir(parents=True, exist_ok=True)
    with archive.open(name) as member, tempfile.TemporaryFile(dir=scratch) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(member)
        if dtype.hasobject:
            raise ValueError("Python objects")
        shutil.copyfileobj(member, file)
        file.flush()
        return np.memmap(file, dtype, "r", shape=shape, order="F" if is_fortran else "C")
