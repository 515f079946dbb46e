"""Moves changes through a stream: the publisher, the reader, and snapshots of a backlog."""
