"""The changes to a run that several loops share: enqueue it, advance it, stop it and finish it."""
