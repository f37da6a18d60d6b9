"""Simulated scenes, and what scanners return from them."""
