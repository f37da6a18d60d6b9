"""Pictures of point clouds: headless PNGs, and an interactive viewer."""
