"""Saving and loading models.

A model is packed into plain data (`packing`), which is written to a zip file (`archive`). Loading
refuses the classes that the user hasn't trusted (`names`), checks each object before it builds it
(`integrity`), and brings the objects of earlier formats up to date (`migrations`).
"""

import os
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from coterie.storage.archive import FORMAT, archive_bytes, read_header, read_packed
from coterie.storage.names import dotted, find, name_of, untrusted
from coterie.storage.packing import Packed, pack, unpack


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted model to a file, which appears whole or not at all.

    The file holds only what predicts, and equal models give equal bytes. If loading it will need
    `trusted=`, a warning says with what.

    Parameters
    ----------
    model : estimator
        A fitted ensemble, or any other scikit-learn estimator.
    path : str or Path
        The file to write or replace. Missing folders are made.

    Raises
    ------
    ValueError
        If the model can't be stored, or would not load again. Nothing is written then.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> path = getfixture("tmp_path") / "model.skops"
    >>> save_model(GaussianNB().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]), path)
    >>> load_model(path).predict([[7]]).tolist()
    ['b']
    """
    write_whole(Path(path), model_bytes(model))


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load_model(path: str | Path, *, trusted: Iterable[str | type] = ()) -> Any:
    """Read a saved model, without running code from the file.

    Parameters
    ----------
    path : str or Path
        A file from `save_model`, or a run's `model.skops`, of this or an earlier version.
    trusted : list of classes, functions or their dotted names
        What the file may hold beyond the estimators of coterie, scikit-learn, LightGBM, XGBoost
        and CatBoost, such as your own members' classes. Whatever is named here may run.

    Returns
    -------
    estimator
        The model, ready to predict.

    Raises
    ------
    ValueError
        If the file is damaged, or holds something that is not trusted. The message names it.
    """
    with Path(path).open("rb") as file:
        with _damage_named(path):
            archive = ZipFile(file)
            header = read_header(archive)
            version = header["format"]
        if version not in range(1, FORMAT + 1):
            raise ValueError(f"{path} has format {version}; this coterie reads up to {FORMAT}")
        with _damage_named(path):
            contents = _contents(archive, header)
        given = _by_dotted_name(trusted)
        if refused := [dotted(name) for name in contents.untrusted if dotted(name) not in given]:
            raise ValueError(
                f"refusing to load {path}: it holds types that may run any code. If you trust the "
                f"file, call load_model(path, trusted={[*given, *refused]})"
            )
        with _damage_named(path):
            named = {name: given.get(dotted(name)) or find(name) for name in contents.names}
            return contents.build(named)


def model_bytes(model: Any) -> bytes:
    """The content of the file that `save_model` writes."""
    packed = pack(model)
    content = loadable_bytes(packed)
    if to_trust := untrusted(packed.names):
        warnings.warn(
            "the model holds types that coterie can't vouch for. Load it with "
            f"load_model(path, trusted={[dotted(name) for name in to_trust]})",
            stacklevel=3,
        )
    return content


def loadable_bytes(packed: Packed) -> bytes:
    """A packed model as a file's content, after making sure that it can be built again."""
    try:
        unpack(packed, {name: find(name) for name in packed.names})
    except Exception as error:  # a member's own code may raise anything
        raise ValueError(f"the model can't be saved, since it would not load: {error}") from error
    return archive_bytes(packed)


def types_to_trust(model: Any) -> list[str]:
    """What `load_model` will need in `trusted=`."""
    return [dotted(name) for name in untrusted(pack(model).names)]


class _Contents(NamedTuple):
    """What is known of a file before anything in it is imported or built."""

    names: list[str]  # of all its classes and functions
    untrusted: list[str]
    build: Callable[[dict[str, Any]], Any]  # builds the model, given what the names stand for


def _contents(archive: ZipFile, header: dict[str, Any]) -> _Contents:
    """The modules for earlier formats are imported only for such a file, since they are slow."""
    if header["format"] == 1:
        from coterie.storage import format_1

        names = format_1.names_in(header["model"])
        foreign = [*untrusted(names), *format_1.UNCHECKED.intersection(names)]
        return _Contents(names, foreign, partial(format_1.read, archive, header["model"]))
    packed = read_packed(archive, header)
    build = partial(unpack, packed)
    if header["format"] < FORMAT:
        from coterie.storage.migrations import upgraded

        build = partial(build, upgrade=partial(upgraded, version=header["format"]))
    return _Contents(packed.names, untrusted(packed.names), build)


def _by_dotted_name(trusted: Iterable[str | type]) -> dict[str, Any]:
    """Each trusted class or function by its name, or None where only the name was given."""
    listed: Iterable[Any] = [trusted] if isinstance(trusted, str | type) else trusted or ()
    return dict(
        (item, None) if isinstance(item, str) else (dotted(name_of(item)), item) for item in listed
    )


@contextmanager
def _damage_named(path: str | Path) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(f"{path} needs code that can't be imported here: {error}") from error
    except Exception as error:  # damage can surface as any error of zipfile, NumPy or a member
        raise ValueError(f"{path} is not a coterie model, or it is damaged: {error}") from error
