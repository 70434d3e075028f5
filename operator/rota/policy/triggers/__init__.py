"""The decisions about JobTriggers, which the operator, the gateway and the CLI share."""
