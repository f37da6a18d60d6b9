"""Networks, their layers and their checkpoints. Nothing here knows of point cloud files."""
