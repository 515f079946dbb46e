"""Makes up the sandbox process: its state, its access checks, its broker and its two transports."""
