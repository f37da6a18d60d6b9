"""Threads, devices, memory and files that appear whole. Nothing here knows of point clouds."""
