"""Circuits, measured against the ideal operations that they stand for."""
