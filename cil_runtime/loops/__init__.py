"""Rounds of generating and training. The operator shares all of this but `stored`."""
