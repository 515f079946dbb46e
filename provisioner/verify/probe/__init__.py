"""Tests delivery on a temporary copy of the stream."""
