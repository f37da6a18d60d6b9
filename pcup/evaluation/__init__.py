"""Measuring upsampled clouds: against ground truth, or against points hidden from a scan."""
