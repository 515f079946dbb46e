"""Stands in, locally, for the parts of Google Cloud that a stream needs. Callers use `session` alone."""
