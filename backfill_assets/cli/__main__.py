from backfill_assets.cli.main import main

main()
