"""Files larger than memory, surveys of many files, and clusters: the pipeline, a tile at a time."""
