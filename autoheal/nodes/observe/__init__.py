"""The first stage: what is known about the cluster, and about one incident. stage.py is the way in."""
