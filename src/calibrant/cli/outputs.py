"""Where a result goes: the terminal, a report, a picture or JSON."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.options import OUTPUT
from calibrant.core.errors import InputError
from calibrant.core.files import held_back, whole_file, write_whole
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.audits.binary import Audit
    from calibrant.audits.compare import Comparison, Ranking
    from calibrant.decisions.decide import Decision
    from calibrant.fitting.result import Fit
    from calibrant.monitor.status import MonitorStatus

STDOUT = "-"
Target = Annotated[str, Parameter(alias="-o", group=OUTPUT, allow_leading_hyphen=True)]


@Parameter(name="*", group=OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Outputs:
    output: Annotated[str | None, Parameter(alias="-o")] = None
    """Write the report to this .html file."""
    json: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """Write every figure to this file as JSON. With `-`, print JSON and nothing else."""

    def check(self, inputs: Sequence[str], policy: str | None = None) -> None:
        """Refuse before any work, so that one output is not written when the other cannot be."""
        if policy is not None and (policy == STDOUT or policy.lower().endswith((".html", ".htm"))):
            raise InputError(
                "-o names the policy's file, as in -o policy.json. For a page, use --report."
            )
        named = [self.output, None if self.json == STDOUT else self.json, policy]
        targets = [Path(path) for path in named if path is not None]
        # Standard input may be a redirected file.
        sources = [Path("/dev/stdin" if path == "-" else path) for path in inputs]
        for target in targets:
            if target.is_file() and any(s.exists() and target.samefile(s) for s in sources):
                raise InputError(
                    f"{target} is an input, so it will not be overwritten. Name another."
                )
            if target.is_dir() or not target.parent.is_dir():
                raise InputError(f"Cannot write {target}. Name a file in a folder that exists.")
        if len({target.resolve() for target in targets}) < len(targets):
            raise InputError("Two outputs name the same file. Give each its own.")
        if self.output is not None and targets[0].suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page, so end {self.output} with .html.")

    def deliver(
        self, result: "Audit | Comparison | Ranking | Fit | Decision | MonitorStatus"
    ) -> None:
        import json

        if self.output is not None:
            from calibrant.views.reports.report import report

            report(result, self.output)
        if self.json is not None:
            text = json.dumps(result.to_dict(), allow_nan=False)
        if self.json not in (None, STDOUT):
            write_whole(self.json, f"{text}\n".encode())
        if self.json == STDOUT:
            print(text, flush=True)
        else:
            from calibrant.views.terminal import show

            show(result)
        for path in (self.output, self.json):
            if path not in (None, STDOUT):
                notify(f"Wrote {path}")


def check_target(output: str, inputs: Sequence[str]) -> None:
    """Refuse to overwrite an input, by the rule for any output that is not a report."""
    Outputs(json=output).check(inputs)


def open_target(output: str) -> AbstractContextManager[IO[bytes]]:
    """Give a draft that reaches the file, or standard output, whole or not at all."""
    return held_back(sys.stdout.buffer) if output == STDOUT else whole_file(output)
