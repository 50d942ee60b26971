"""Hashes of values and of files."""

import hashlib
import json
from functools import partial
from typing import IO, Any


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def fingerprint(file: IO[bytes]) -> str:
    """A hash of data or code that is blind to git's conversion of line ends."""
    digest, is_text = hashlib.sha256(), None
    for chunk in iter(partial(file.read, 2**20), b""):
        is_text = b"\0" not in chunk[:8000] if is_text is None else is_text  # as git decides
        digest.update(chunk.replace(b"\r", b"") if is_text else chunk)
    return digest.hexdigest()[:32]
