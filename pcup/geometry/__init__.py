"""Neighbours, sampling and local frames. Nothing here knows of models or files."""
