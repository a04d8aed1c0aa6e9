"""Plays a policy on scenes that no dataset holds."""
