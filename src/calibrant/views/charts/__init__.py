"""One Vega-Lite description for each chart, for pages and `plot` alike."""
