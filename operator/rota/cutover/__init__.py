"""Moves CronJobs to Rota and back, so that each due time runs once, in one system or the other.

Both directions stop one system first, backfill the due times that neither has run, and then start the other. All
progress is recorded in the cluster and a backfilled run is named after its due time, so either command can be
interrupted and followed by either command.
"""
