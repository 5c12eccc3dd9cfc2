"""All I/O: the only code that asks, patches, evicts, deletes or calls. No rule imports it."""
