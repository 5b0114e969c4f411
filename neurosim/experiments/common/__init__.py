"""What several kinds of protocol use."""
