"""The names of the methods. Nothing is imported here, so that `--help` stays quick."""

from typing import Literal

Method = Literal[
    "auto",
    "none",
    "platt",
    "temperature",
    "beta",
    "spline",
    "isotonic",
    "centred-isotonic",
    "venn-abers",
    "histogram",
    "bbq",
    "vector",
    "matrix",
    "group",
]
