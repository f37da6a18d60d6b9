"""From a sparse cloud to a dense one: regions, patches, inference, resampling and attributes."""
