"""Upsampling files: what to run, and where. Batches, mosaics, scratch folders, resuming and the cluster."""
