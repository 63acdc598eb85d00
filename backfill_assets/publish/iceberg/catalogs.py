"""Committing to a catalog: to one table, or to several in one transaction where the catalog has them."""

from collections.abc import Sequence
from copy import copy

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import CommitTableRequest, Namespace, Table, TableIdentifier, update
from pyiceberg.table.update import TableRequirement, TableUpdate

from backfill_assets.store.iceberg_rest import RestCatalogWithTimeouts

Commit = tuple[Table, Sequence[TableUpdate]]


def commit(table: Table, updates: Sequence[TableUpdate], catalog: Catalog | None = None) -> None:
    """Fails if the table has changed since it was loaded. Nothing is tried again here: the next command catches up."""
    if updates:
        reply = (catalog or table.catalog).commit_table(table, _as_loaded(table), tuple(updates))
        table.metadata, table.metadata_location = reply.metadata, reply.metadata_location


def commit_together(catalog: Catalog, commits: Sequence[Commit]) -> None:
    """Without transactions, one by one in this order."""
    commits = [(table, updates) for table, updates in commits if updates]
    if isinstance(catalog, SqlCatalog):
        with catalog.engine.begin() as transaction:
            joined = copy(catalog)
            joined.engine = transaction  # type: ignore[assignment]  # Its sessions then leave the commit to us.
            for table, updates in commits:
                commit(table, updates, joined)
    elif isinstance(catalog, RestCatalogWithTimeouts) and catalog.has_transactions:
        catalog.commit_tables([_request(table, updates) for table, updates in commits])
        for table, _ in commits:
            table.refresh()
    else:
        for table, updates in commits:
            commit(table, updates)


def _request(table: Table, updates: Sequence[TableUpdate]) -> CommitTableRequest:
    *namespace, name = table.name()
    identifier = TableIdentifier(namespace=Namespace(namespace), name=name)
    return CommitTableRequest(identifier=identifier, requirements=_as_loaded(table), updates=tuple(updates))


def _as_loaded(table: Table) -> tuple[TableRequirement, ...]:
    metadata = table.metadata
    return (
        update.AssertTableUUID(uuid=metadata.table_uuid),
        update.AssertRefSnapshotId(ref="main", snapshot_id=metadata.current_snapshot_id),
        update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
        update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
    )
