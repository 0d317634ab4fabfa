"""Writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from calibrant.core.errors import InputError


def write_whole(path: str | os.PathLike[str], content: bytes) -> Path:
    """Write beside `path`, then rename, so that a failure leaves any older file as it was."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        if target.exists() and not target.is_file():
            # Renaming over a pipe or a device would destroy it.
            target.write_bytes(content)
        else:
            draft.write_bytes(content)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
    finally:
        if draft.exists():
            draft.unlink()
    return Path(path)
