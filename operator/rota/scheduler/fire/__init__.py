"""Step 2 of a tick's path: turns due times into queued runs or recorded skips."""
