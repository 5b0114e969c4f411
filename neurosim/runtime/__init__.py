"""Infrastructure without neuroscience."""
