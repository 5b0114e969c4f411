"""Measures as pure functions over arrays."""
