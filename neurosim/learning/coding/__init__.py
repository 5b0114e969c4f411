"""Codes for patches of scenes: the learners, as scikit-learn estimators, and the patches that they learn from."""
