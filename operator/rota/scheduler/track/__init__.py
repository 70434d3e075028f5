"""Step 5 of a tick's path: records what pods do, stops them, and stores their logs."""
