"""Protocols that learn under several conditions, and then probe what was learnt."""
