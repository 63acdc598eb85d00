# For `dagster dev` in this folder. `backfill ui` writes its own settings, in the project's .backfill/dagster.
telemetry: {enabled: false}
nux: {enabled: false}
concurrency:
  runs:
    max_concurrent_runs: 4
    tag_concurrency_limits: [{key: dagster/backfill, limit: 2}]
