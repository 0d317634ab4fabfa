"""The fixed files of the lab: its page and its scripts."""

from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from calibrant import __version__
from calibrant.lab import outline
from calibrant.lab.charts import FEWEST_IN_A_POINT, GROUP_COLOURS
from calibrant.lab.guides import GUIDES
from calibrant.lab.settings import CONTROLS, Settings
from calibrant.lab.sources import Predictions
from calibrant.views.charts import theme
from calibrant.views.reports.scripts import vega_bundle


def fixed_files(own: Predictions | None) -> dict[str, tuple[str, str]]:
    """Give the media type and the text of each file, by its path."""
    loaders = [
        PackageLoader(f"calibrant.{package}", "assets") for package in ("lab", "views.reports")
    ]
    environment = Environment(
        loader=ChoiceLoader(loaders), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("lab.html").render(
        own=own,
        controls=CONTROLS,
        defaults=vars(Settings()),
        guides=[guide for guide in GUIDES if not (own and guide.simulated)],
        fewest_in_a_point=FEWEST_IN_A_POINT,
        most_groups=len(GROUP_COLOURS),
        outline=outline,
        theme=theme,
        version=__version__,
    )
    assets = files("calibrant.lab") / "assets"
    scripts = {name: (assets / name).read_text("utf-8") for name in ("lab.js", "draw.js")}
    # As a module, Vega's bundle keeps its thousands of short names to itself.
    scripts["vega.js"] = vega_bundle()
    return {
        "/": ("text/html", page),
        **{f"/{name}": ("text/javascript", code) for name, code in scripts.items()},
    }
