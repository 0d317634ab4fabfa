"""Where rows are: in memory, in files, in a lazy frame or in Spark."""
