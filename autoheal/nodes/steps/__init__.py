"""The steps, and the lifecycle that they share. A step is one file, and one line of ladder.py."""
