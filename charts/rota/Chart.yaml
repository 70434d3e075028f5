apiVersion: v2
name: rota
description: A Kubernetes operator for scheduled and on-demand jobs
type: application
# `make generate` copies both versions from pyproject.toml.
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
keywords: [batch, cron, scheduler, operator]
