"""Policies that see pictures, read a sentence, or are kept from part of the state."""
