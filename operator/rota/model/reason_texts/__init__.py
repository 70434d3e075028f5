"""Each reason in plain words. `rota why` and docs/reasons.md both take their words from here."""

from rota.model.reason_texts import flows, objects, runs, waiting

REASON_TEXTS = objects.TEXTS | waiting.TEXTS | runs.TEXTS | flows.TEXTS
