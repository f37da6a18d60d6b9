"""The size of a tile. It is fixed, so that the result doesn't depend on the memory or the machine."""

TILE_POINTS = 350_000  # at most, without the halo
TILE_QUOTA = 3 * TILE_POINTS  # new points at most
STUDIED_POINT = 500  # bytes in an open tile: its neighbours, links and place in the trees, and its part of the halo
