"""The kind of protocol that learns V1 from scenes, or scores fixed filters on them."""
