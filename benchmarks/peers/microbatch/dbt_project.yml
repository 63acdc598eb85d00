name: orders
profile: orders
flags: {send_anonymous_usage_stats: false}
models:
  orders:
    +materialized: incremental
    +incremental_strategy: microbatch
    +event_time: day
    +batch_size: day
    +begin: "2025-01-01"
    +schema: mart
