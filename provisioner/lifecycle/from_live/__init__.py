"""`init --from projects/P/topics/ID`: writes the spec of a stream that is already live. It only reads the project."""
