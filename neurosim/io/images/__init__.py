"""Image, video and stack formats."""
