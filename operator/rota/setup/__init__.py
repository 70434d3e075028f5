"""What the chart's hooks and its CronJob do, because templates cannot: check, keep secrets, and upgrade CRDs."""
