"""The kinds of protocol, and their one runner."""
