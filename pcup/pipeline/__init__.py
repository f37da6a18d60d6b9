"""From a sparse cloud to a dense one. `upsample` splits the work into tiles, and `densify` is the method."""
