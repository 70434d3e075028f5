"""The changes to a run that several loops share: enqueue it, move it on, stop it and finish it."""
