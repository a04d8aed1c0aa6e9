"""A stored training run: its record, its checkpoints and its curves."""
