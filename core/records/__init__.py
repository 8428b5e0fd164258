"""CLIF files, read into checked tables."""
