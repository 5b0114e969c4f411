"""Stimuli as pure functions over arrays."""
