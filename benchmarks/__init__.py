"""`make bench`: whole processes, timed side by side in one run."""
