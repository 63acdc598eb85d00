"""PyIceberg's REST catalog, with the two things that it lacks: time limits, and a commit to several tables."""

import json
from collections.abc import Sequence
from functools import partial

from pyiceberg.catalog.rest import API_PREFIX, Endpoint, HttpMethod, RestCatalog
from pyiceberg.table import CommitTableRequest
from requests import Session

_TRANSACTIONS = "transactions/commit"
SECONDS = (10, 60)
"""To connect, and to answer. Every command asks the catalog, so one that hangs would stop them all."""


class RestCatalogWithTimeouts(RestCatalog):
    @property
    def has_transactions(self) -> bool:
        return Endpoint(http_method=HttpMethod.POST, path=f"{API_PREFIX}/{_TRANSACTIONS}") in self._supported_endpoints

    def commit_tables(self, commits: Sequence[CommitTableRequest]) -> None:
        changes = [json.loads(commit.model_dump_json()) for commit in commits]
        self._session.post(self.url(_TRANSACTIONS), json={"table-changes": changes}).raise_for_status()

    def _create_session(self) -> Session:
        session = super()._create_session()
        session.request = partial(session.request, timeout=SECONDS)  # type: ignore[method-assign]
        return session
