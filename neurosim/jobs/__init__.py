"""Long jobs: where their steps run, and how they resume."""
