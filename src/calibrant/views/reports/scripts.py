"""The one script of a page: Vega, and the code that draws and opens things."""

import base64
import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import vl_convert

from calibrant.core.errors import InputError
from calibrant.core.files import write_whole


class Script(NamedTuple):
    """Code, and the digest by which a page's security policy allows it and nothing else."""

    code: str
    digest: str


@cache
def page_script() -> Script:
    own = files("calibrant.views.reports").joinpath("assets/page.js").read_text(encoding="utf-8")
    # Vega's bundle declares thousands of short names, so each part gets a function to itself.
    code = "".join(f"(() => {{\n{part}\n}})();\n" for part in (vega_bundle(), own))
    return Script(code, _digest(code))


def vega_bundle() -> str:
    """Return Vega's JavaScript, from the user's cache if it is there and whole.

    Building it takes a second and holds the interpreter's lock, so a thread cannot hide the wait.
    A cache that cannot be read or written only costs that second.
    """
    with suppress(OSError, RuntimeError, UnicodeError):
        digest, _, bundle = _cache_file().read_bytes().decode().partition("\n")
        if digest == _digest(bundle):
            return bundle
    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError, RuntimeError, InputError):
        _cache_file().parent.mkdir(parents=True, exist_ok=True)
        write_whole(_cache_file(), f"{_digest(bundle)}\n{bundle}".encode())
    return bundle


def _cache_file() -> Path:
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    folder = os.environ.get("XDG_CACHE_HOME") or Path.home() / usual
    return Path(folder, "calibrant", f"vega-{vl_convert.__version__}.txt")  # type: ignore[attr-defined]


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
