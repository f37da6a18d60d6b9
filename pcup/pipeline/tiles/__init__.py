"""Cutting clouds into tiles with halos and quotas, and keeping those in memory or on disk."""
