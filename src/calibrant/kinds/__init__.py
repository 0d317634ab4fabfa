"""One module for each kind of forecast, and the one function that reads rows into one."""
