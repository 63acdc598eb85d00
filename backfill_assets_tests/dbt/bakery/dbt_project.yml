name: bakery
profile: bakery
packages-install-path: packages
flags:
  send_anonymous_usage_stats: false
vars:
  paid: paid
models:
  bakery:
    +materialized: table
    staging:
      +materialized: view
    marts:
      +schema: finance
      +tags: [finance]
