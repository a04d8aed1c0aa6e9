"""Recorded episodes from LeRobot and robomimic files, made into a dataset without branches."""
