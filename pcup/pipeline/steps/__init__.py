"""The steps of `densify`, one module each."""
