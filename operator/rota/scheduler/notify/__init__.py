"""Raises and ends the events that receivers are told of, and delivers the notifications."""
