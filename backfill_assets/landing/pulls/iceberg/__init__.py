"""Pulling an Iceberg table. Only `puller` may be imported without the optional extra."""
