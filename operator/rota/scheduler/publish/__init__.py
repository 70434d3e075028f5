"""Step 6 of a tick's path: writes statuses and Events to the cluster, and sends notifications."""
