"""Extubation-failure models, their explanations and the bedside rules."""
