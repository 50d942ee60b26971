"""Saving and loading models."""

import os
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from coterie.storage.archive import FORMAT, archive_bytes, read_content, read_packed
from coterie.storage.names import dotted, find, name_of, untrusted
from coterie.storage.packing import pack, unpack


def save_model(model: Any, path: str | Path) -> None:
    """Write a fitted estimator to a file, which appears whole or not at all.

    The file holds only what predicts, and equal models give equal bytes. If loading it will need
    `trusted=`, a warning says with what.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> path = getfixture("tmp_path") / "model.skops"
    >>> save_model(GaussianNB().fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]), path)
    >>> load_model(path).predict([[7]]).tolist()
    ['b']
    """
    path, content = Path(path), model_bytes(model)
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


def model_bytes(model: Any) -> bytes:
    """The content of the file that `save_model` writes."""
    packed = pack(model)
    if to_trust := untrusted(packed.names):
        warnings.warn(
            "the model holds types that coterie can't vouch for. Load it with "
            f"load_model(path, trusted={[dotted(name) for name in to_trust]})",
            stacklevel=3,
        )
    return archive_bytes(packed, to_trust)


def types_to_trust(model: Any) -> list[str]:
    """What `load_model` will need in `trusted=`."""
    return [dotted(name) for name in untrusted(pack(model).names)]


def load_model(path: str | Path, *, trusted: Iterable[str | type] = ()) -> Any:
    """Read a saved model, without running code from the file.

    Parameters
    ----------
    path : str or Path
        A file from `save_model` or a run's `model.skops`, of this or an earlier version.
    trusted : list of classes, functions or their dotted names
        What the file may hold beyond the estimators of coterie, scikit-learn, LightGBM and
        XGBoost, such as your own members' classes. Whatever is named here may run.
    """
    with Path(path).open("rb") as file:
        with _damage_named(path):
            archive = ZipFile(file)
            version, content = read_content(archive)
        if version not in range(1, FORMAT + 1):
            raise ValueError(f"{path} has format {version}; this coterie reads up to {FORMAT}")
        with _damage_named(path):
            names, foreign, read = (_format_1 if version == 1 else _format_2)(archive, content)
        given = _given(trusted)
        if refused := [dotted(name) for name in foreign if dotted(name) not in given]:
            raise ValueError(
                f"refusing to load {path}: it holds types that may run any code. If you trust the "
                f"file, call load_model(path, trusted={[*given, *refused]})"
            )
        with _damage_named(path):
            return read({name: given.get(dotted(name)) or find(name) for name in names})


class _Reading(NamedTuple):
    names: list[str]
    untrusted: list[str]
    read: Callable[[dict[str, Any]], Any]  # builds the model, given what the names stand for


def _format_2(archive: ZipFile, content: dict[str, Any]) -> _Reading:
    packed = read_packed(archive, content)
    return _Reading(packed.names, untrusted(packed.names), partial(unpack, packed))


def _format_1(archive: ZipFile, content: dict[str, Any]) -> _Reading:
    from coterie.storage import format_1

    names = format_1.names_in(root := content["model"])
    foreign = [*untrusted(names), *format_1.UNCHECKED.intersection(names)]
    return _Reading(names, foreign, partial(format_1.read, archive, root, revive=format_1.revive))


def _given(trusted: Iterable[str | type]) -> dict[str, Any]:
    """By dotted name: the class or function itself, if that is what was given."""
    listed: Iterable[Any] = [trusted] if isinstance(trusted, str | type) else trusted or ()
    return dict(
        (own, None) if isinstance(own, str) else (dotted(name_of(own)), own) for own in listed
    )


@contextmanager
def _damage_named(path: str | Path) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(f"{path} needs code that can't be imported here: {error}") from error
    except Exception as error:  # damage can surface as any error of zipfile, NumPy or a member
        raise ValueError(f"{path} is not a coterie model, or it is damaged: {error}") from error
