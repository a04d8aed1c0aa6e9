"""The player: scenes, their trunks, and the candidates tried from each state."""
