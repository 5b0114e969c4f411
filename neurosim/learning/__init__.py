"""Learning the tuning layers from images, without labels."""
