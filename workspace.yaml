# For `dagster dev`. BACKFILL_PROJECT names the project; without it, the orders example is set up in ./backfill-demo.
load_from:
  - python_module:
      module_name: backfill_assets.defs.location
      location_name: backfill
