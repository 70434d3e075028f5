"""Compares Rota with the CronJob controller and a bare client on the sandbox. docs/performance.md has the method."""
