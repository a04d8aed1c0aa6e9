"""From the files that a user names to checked resources, with the meaning that kubectl gives."""
