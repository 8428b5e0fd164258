"""Findings read from respiratory-therapy notes."""
