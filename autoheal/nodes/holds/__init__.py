"""All that can stop a step that is due. table.py gives the order, and each other file has one kind."""
