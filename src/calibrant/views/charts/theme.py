"""The one look that charts and pages share."""

from calibrant.stats.verdict import Grade, Verdict

FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Inter, Roboto, Arial, sans-serif"

INK = "#1b2129"
MUTED = "#5d6672"
FAINT = "#aab2bc"
RULE = "#e5e8ec"
BLUE = "#1d5c96"
VIOLET = "#8a4f9e"
GREEN = "#1c7350"
RED = "#b92d25"
AMBER = "#94620a"

# A firm verdict is equal to the grade of the same name.
GRADE_COLOURS: dict[str, str] = {
    Grade.CALIBRATED: GREEN,
    Grade.NO_FAULT_FOUND: BLUE,
    Grade.IN_DOUBT: AMBER,
    Grade.GAP_FOUND: AMBER,
    Grade.MISCALIBRATED: RED,
    Verdict.INCONCLUSIVE: AMBER,
}

CONFIG = {
    "font": FONT,
    "background": "white",
    "view": {"stroke": None},
    "concat": {"spacing": 28},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 16,
        "fontWeight": 700,
        "offset": 16,
        "subtitleColor": MUTED,
        "subtitleFontSize": 12,
        "subtitleLineHeight": 16,
        "subtitlePadding": 7,
    },
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": RULE,
        "labelColor": MUTED,
        "labelFlush": False,
        "labelFontSize": 11.5,
        "labelOverlap": "greedy",
        "labelPadding": 6,
        "labelSeparation": 6,
        "tickCount": 5,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": 400,
        "titlePadding": 9,
    },
    "text": {"color": MUTED, "fontSize": 12},
    "line": {"color": BLUE, "strokeWidth": 2, "strokeJoin": "round"},
    "point": {"color": BLUE, "filled": True, "opacity": 1, "size": 60},
    "area": {"color": BLUE, "opacity": 0.13},
    "rule": {"color": MUTED},
}
