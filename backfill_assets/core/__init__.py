"""The values that a backfill is made of, and the rules over them. Nothing here reads or writes anything."""
