"""An interactive bench in the browser. Python works out every figure; the page only draws."""
