"""Saved files: strict JSON that says what it is, and in which version of its format."""

import hashlib
import json
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant import __version__
from calibrant.core.errors import InputError
from calibrant.core.files import FilePath, read_within, write_whole

UPGRADE = f"This is Calibrant {__version__}; install a newer one to open the file."
MAX_DEPTH = 16

_PICKLE = b"\x80"


@dataclass(frozen=True)
class Format:
    """One kind of file: a `noun`, which its `writers` make.

    The cures say how to make a smaller one, how to `remake` a damaged one, and what to do
    `for_pickle` where people are likely to have one.
    """

    name: str
    version: int
    noun: str
    writers: str
    max_bytes: int
    shrink: str
    remake: str
    for_pickle: str = ""

    @property
    def head(self) -> dict[str, Any]:
        return {"format": self.name, "format_version": self.version}

    def write(self, path: FilePath, text: str) -> Path:
        data = f"{text}\n".encode()
        if len(data) > self.max_bytes:
            raise InputError(
                f"This {self.noun} takes more than {self.max_bytes >> 20} MiB, which is the limit. "
                + self.shrink
            )
        return write_whole(path, data)

    def read(self, path: FilePath) -> dict[str, Any]:
        """Give what the file holds beside its head, unchecked. It is only ever read as data."""
        content = self._parse(self._bytes(path), path)
        if not isinstance(content, dict) or content.pop("format", None) != self.name:
            raise self._foreign(f"{path} is JSON, but not a {self.noun}")
        version = content.pop("format_version", None)
        if type(version) is not int or version < 1:
            raise self.damaged(path, f"its format_version is {reprlib.repr(version)}")
        if version > self.version:
            raise InputError(
                f"{path} has format_version {version}, so a newer release wrote it. {UPGRADE}"
            )
        return content

    def damaged(self, path: FilePath, fault: str) -> InputError:
        return InputError(f"{path} is damaged: {fault}. Restore it from a copy, or {self.remake}.")

    def require_checksum(self, path: FilePath, claimed: object, actual: str) -> None:
        if claimed != actual:
            raise self.damaged(
                path, "its checksum does not match, so it changed after it was saved"
            )

    def _foreign(self, fault: str, cure: str = "") -> InputError:
        cure = cure or f"Give a file that {self.writers} wrote."
        return InputError(f"{fault}. {cure}")

    def _bytes(self, path: FilePath) -> bytearray:
        try:
            data = read_within(path, self.max_bytes)
        except OSError as error:
            raise self._foreign(f"Cannot read {path}: {error.strerror}") from error
        if data is None:
            limit = self.max_bytes >> 20
            raise self._foreign(f"{path} is not a {self.noun}: none is larger than {limit} MiB")
        return data

    def _parse(self, data: bytearray, path: FilePath) -> Any:
        def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            if len(record := dict(pairs)) < len(pairs):
                raise self.damaged(path, "an object in it has the same key twice")
            return record

        try:
            return json.loads(data, object_pairs_hook=without_repeats)
        except InputError:
            raise
        except RecursionError:
            raise self.damaged(path, f"it is nested more than {MAX_DEPTH} deep") from None
        except ValueError as error:
            if data.startswith(_PICKLE):
                fault = f"{path} is a pickle, which could run code and so is never opened"
                raise self._foreign(fault, self.for_pickle) from None
            if bytes(data.lstrip()[:1]) not in (b"", b"{"):
                raise self._foreign(f"{path} is not a {self.noun}: it is not JSON") from None
            line = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise self.damaged(path, f"its JSON is cut short or broken{line}") from None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
