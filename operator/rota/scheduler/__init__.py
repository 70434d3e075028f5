"""The loops that the leader runs, and the steps that they share.

A tick passes through sync, fire, dispatch, launch, track and publish, in that order. Each has a folder here,
and term.py starts them all. The loops read and write; the decisions are in rota.policy.
"""
