"""The kind of protocol that reads classes out of responses to labelled pictures."""
