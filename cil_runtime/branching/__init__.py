"""Plays one scene: its trunk, and the candidates tried from each snapshot. It knows no Ray."""
