"""Neighbours, sampling, normals and meshes, on the CPU. Nothing here knows of models or files."""
