"""Step 3 of a tick's path: gives free slots to queued runs, and looks after those that must wait."""
