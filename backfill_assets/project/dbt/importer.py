"""A manifest's seeds, sources, models and tests, as this project's. Past the loader, only their files say dbt."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path

from backfill_assets import sql
from backfill_assets.core.contracts import DbtTest
from backfill_assets.errors import Mistakes, ProjectError, suggest
from backfill_assets.project.code import Code
from backfill_assets.project.dbt import dialects, properties, seeds
from backfill_assets.project.dbt.manifest import Manifest, Node, is_ephemeral, name_of
from backfill_assets.project.macros import Macro, macros_in
from backfill_assets.project.model_files import RESERVED_SCHEMAS, ModelFile
from backfill_assets.project.parsed import Parsed
from backfill_assets.project.settings import Dbt, Model, Settings
from backfill_assets.project.sources import Source

_PLAIN_TESTS = {"unique", "not_null", "accepted_values", "relationships"}
_CLOCK_ADVICE = "Use the `day` being built instead", "Take the time from the data, or from a dbt var"
FILE_DATE = "file_date"
"""The column that `init` adds to a source whose days come from its paths."""


@dataclass
class DbtProject:
    manifest: Manifest
    settings: Settings
    parsed: Parsed
    own_models: Collection[str]
    """The project's own files. One with the name of a dbt model takes its place."""

    tables: dict[str, str] = field(default_factory=dict)
    """What each node that is carried over is called here, by its id."""
    sources: dict[str, Source] = field(default_factory=dict)
    files: dict[str, ModelFile] = field(default_factory=dict)
    tests: dict[str, tuple[DbtTest, Code, str]] = field(default_factory=dict)
    """Each with what its SQL reads, and its file."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why a node cannot be carried over, by its id."""
    behind: dict[str, str] = field(default_factory=dict)
    """For a node that reads one which is left out: that one's name."""
    first_dates: list[str] = field(default_factory=list)
    """Of each seed that has dates."""

    def read(self, root: Path) -> None:
        nodes, same_table = self.manifest.nodes, self._built_sources()
        tests = self.manifest.of_type("test")
        tested = {id for test in tests for id in test["depends_on"]["nodes"]}
        needs = {
            node["unique_id"]: node["depends_on"].get("nodes", [])
            for node in self.manifest.of_type("model", "seed", "snapshot")
        }
        needs |= {id: [built] for id, built in same_table.items()}
        for id in TopologicalSorter({id: [] for id in tested} | needs).static_order():
            if id in same_table:
                self._follow(nodes[id], nodes[same_table[id]])
            elif id in nodes:
                self._carry(nodes[id], root)
        for test in tests:
            self._carry(test, root)
        self._add_keys(tests)

    @property
    def options(self) -> Dbt:
        assert self.settings.dbt
        return self.settings.dbt

    @property
    def macros(self) -> dict[str, Macro]:
        """Those that translated SQL may call."""
        if self.manifest.adapter == "duckdb":
            return {}
        return {fields["name"]: Macro(**fields) for fields in self.parsed.call(macros_in, dialects.POSTGRES_MACROS, "")}

    def mistakes(self) -> Mistakes:
        """A table may be missing only if the project says so. A test that cannot run is just listed."""
        read = {id for node in self.manifest.of_type("model") for id in node["depends_on"]["nodes"]}
        return Mistakes(
            f"{why} Or list {name_of(node)} under `dbt.skip`, to go on without it."
            for id, why in self.refused.items()
            if (node := self.manifest.nodes[id])["resource_type"] != "test"
            and (node["resource_type"] != "source" or id in read)
            and not self._is_skipped(node)
            and self.behind.get(id) not in self.options.skip
        )

    def notes(self) -> list[str]:
        """All that is not carried over."""
        notes = []
        for id, why in self.refused.items():
            node = self.manifest.nodes[id]
            after = [self.manifest.nodes[other] for other, cause in self.behind.items() if cause == name_of(node)]
            models = sorted(name_of(other) for other in after if other["resource_type"] != "test")
            tests = [f"{len(after) - len(models)} of the tests"] if len(after) > len(models) else []
            along = f", and with it {', '.join([*models, *tests])}" if after else ""
            notes.append(f"Left out: the {node['resource_type']} {name_of(node)}{along}. {why}")
        carried = [
            node for node in self.manifest.of_type("model", "seed") if self.tables.get(node["unique_id"]) in self.files
        ]
        for node in carried:
            if node["schema"].lower() in RESERVED_SCHEMAS:
                notes.append(f"The schema {node['schema']} is taken here, so its tables are in dbt_{node['schema']}.")
        return [*dict.fromkeys(notes), *properties.without_effect(self.manifest, carried)]

    def translated(self, text: str, file: str) -> str:
        adapter = self.manifest.adapter
        return text if adapter == "duckdb" else str(self.parsed.call(dialects.to_duckdb, text, adapter, file))

    def _is_skipped(self, node: Node) -> bool:
        return name_of(node) in self.options.skip or node["name"] in self.options.skip

    def _built_sources(self) -> dict[str, str]:
        """The sources that are only another name for a seed or a model, as in most demos."""
        built = {_relation(node): node["unique_id"] for node in self.manifest.of_type("seed", "model")}
        sources = (node for node in self.manifest.of_type("source") if name_of(node) not in self.options.sources)
        return {node["unique_id"]: built[_relation(node)] for node in sources if _relation(node) in built}

    def _follow(self, source: Node, built: Node) -> None:
        if table := self.tables.get(built["unique_id"]):
            self.tables[source["unique_id"]] = table
        else:
            self.behind[source["unique_id"]] = self.behind.get(built["unique_id"], name_of(built))

    def _carry(self, node: Node, root: Path) -> None:
        id, kind, path = node["unique_id"], node["resource_type"], self.manifest.path_of(node)
        try:
            if kind == "source" or name_of(node) in self.options.sources:
                self._add_source(node, path)
            elif kind != "test" and _table_name(node) in self.own_models:
                self.tables[id] = _table_name(node)
            elif kind == "snapshot":
                raise ProjectError(
                    f"{path}:1: a snapshot's rows depend on when dbt ran, so they cannot be built again. Deliver its "
                    f"table as a source, and set `dbt.sources.{name_of(node)}` to that."
                )
            elif cause := self._missing_input(node):
                self.behind[id] = cause
                # Its own faults are listed now, and not once that one is mended.
                if kind == "model" and not is_ephemeral(node):
                    self.parsed.read(self._model_sql(node, path), path)
            elif kind == "seed":
                self._add_seed(node, path, root)
            elif kind == "test":
                self._add_test(node, path)
            else:
                self._add_model(node, path)
        except ProjectError as error:
            self.refused[id] = " ".join(error.args).replace(*_CLOCK_ADVICE)

    def _missing_input(self, node: Node) -> str | None:
        for id in node["depends_on"].get("nodes", ()):
            if id in self.refused or id in self.behind:
                return self.behind.get(id) or name_of(self.manifest.nodes[id])
        return None

    def _require_wanted(self, node: Node) -> None:
        if self._is_skipped(node):
            raise ProjectError("It is listed under `dbt.skip`.")

    def _add_source(self, node: Node, path: str) -> None:
        """A view with the columns that were delivered, and with the name by which dbt's SQL qualifies them."""
        name, declared = name_of(node), self.settings.sources
        usual = (f"staging.{choice}" for choice in source_names(node) if choice in declared)
        table = self.options.sources.get(name) or next(usual, None)
        if table is None:
            raise ProjectError(
                f"{path}:1: nothing delivers the source {name}. Add `sources.{source_names(node)[1]}` to "
                f"backfill.yaml, with a `path` or a `pull`, or name another under `dbt.sources`."
            )
        layer, _, source = table.rpartition(".")
        if layer not in {"", "raw", "staging"} or source not in declared:
            choices = [f"{layer}.{source}" for source in declared for layer in ("raw", "staging")]
            raise ProjectError(f"backfill.yaml: dbt.sources.{name}: there is no {table}. {suggest(table, choices)}")
        for column in self.options.types.get(name, {}).keys() - declared[source].types.keys():
            advice = suggest(column, declared[source].types)
            raise ProjectError(f"backfill.yaml: dbt.types.{name}: there is no column {column}. {advice}")
        self._require_wanted(node)
        schema = identifier(f"source_{node.get('source_name') or node['schema']}")
        view = f"{schema}.{identifier(node.get('identifier') or node['alias'])}"
        table = table if layer else f"staging.{source}"
        columns = _delivered(declared[source], self.options.types.get(name, {}))
        text = f"SELECT {', '.join(columns)} FROM {sql.table(table)}"
        self.files[view] = ModelFile(path, text, self.parsed.read(text, path), Model(build="view"), is_dbt=True)
        self.tables[node["unique_id"]] = view

    def _add_seed(self, node: Node, path: str, root: Path) -> None:
        self._require_wanted(node)
        seed, source = seeds.read_seed(root, path, node, self.parsed), identifier(f"seed_{node['name']}")
        if source in self.settings.sources:
            raise ProjectError(f"{path}:1: the seed needs the name {source}, which a source has. Rename that source.")
        casts = {
            header: (column, self.translated(f"CAST(x AS {kind})", path).removeprefix("CAST(x AS ")[:-1])
            for header, (column, kind) in seed.casts.items()
        }
        self._add_table(node, path, seeds.seed_sql(f"staging.{source}", casts), {f"staging.{source}"})
        self.sources[source] = seed.source
        self.first_dates += [seed.first_date] if seed.first_date else []

    def _add_model(self, node: Node, path: str) -> None:
        if is_ephemeral(node):  # Its SQL is part of each model that reads it.
            self._require_wanted(node)
        else:
            self._add_table(node, path, self._model_sql(node, path))

    def _model_sql(self, node: Node, path: str) -> str:
        if node.get("language") == "python":
            raise ProjectError(
                f"{path}:1: dbt's Python models do not run here. Write it as a pandas model in this project, "
                f"models/{_table_name(node).replace('.', '/')}.py, which then takes its place."
            )
        if "No columns were returned. Maybe the relation doesn't exist yet" in node["compiled_code"]:
            raise ProjectError(
                f"{path}:1: dbt_utils.star found no columns in dbt's database, so it stands for all of them. "
                "Run `dbt build`, and compile again."
            )
        if node["relation_name"] in node["compiled_code"] and node["config"].get("full_refresh") is False:
            raise ProjectError(f"{path}:1: with `full_refresh: false` it reads its own earlier rows. Remove that.")
        return self._sql(node, path)

    def _add_table(self, node: Node, path: str, text: str, more_tables: Collection[str] = ()) -> None:
        table = _table_name(node)
        is_taken = (
            table in self.files or table == "main.days" or table.removeprefix("staging.") in self.settings.sources
        )
        if is_taken or not re.fullmatch(r"[a-z0-9_]+\.[a-z0-9_]+", table):
            problem = "is taken" if is_taken else "has other characters than a-z, digits and _"
            raise ProjectError(f"{path}:1: the name {table} {problem}. Give it an `alias` in dbt.")
        code = self._code(text, path, more_tables)
        self._require_wanted(node)
        settings = Model.model_construct(**properties.settings_of(node, self.manifest))
        self.files[table] = ModelFile(path, text, code, settings, is_dbt=True)
        self.tables[node["unique_id"]] = table

    def _add_test(self, node: Node, path: str) -> None:
        config, text, inputs = node["config"], self._sql(node, path), list(self._relations(node).values())
        generic = node.get("test_metadata") or {}
        if generic.get("name") in _PLAIN_TESTS and not (generic.get("namespace") or config.get("where")):
            code = Code(dict.fromkeys(inputs, 1), "")  # There may be thousands, and dbt wrote their SQL.
        else:
            code = self._code(text, path)
        if not code.reads:
            raise ProjectError(f"{path}:1: it reads no table, so no backfill can change its result.")
        self._require_wanted(node)
        test = DbtTest(
            kind="dbt",
            table=self.tables.get(node.get("attached_node") or "") or [*inputs, *code.reads][0],
            sql=text.strip() + (f"\nLIMIT {config['limit']}" if config.get("limit") else ""),
            severity="warn" if config["severity"].lower() == "warn" else "fail",
            description=node.get("description") or None,
            **{setting: config[setting] for setting in ("fail_calc", "warn_if", "error_if")},
        )
        name = identifier(node["name"])
        is_taken = name in self.tests or name in self.settings.checks or name in self.settings.metrics
        self.tests[identifier(node["unique_id"]) if is_taken else name] = test, code, path

    def _relations(self, node: Node) -> dict[str, str]:
        inputs = (other for other in self.manifest.inputs_of(node) if not is_ephemeral(other))
        return {other["relation_name"]: self.tables.get(other["unique_id"], "left.out") for other in inputs}

    def _sql(self, node: Node, path: str) -> str:
        text = dialects.with_tables(node["compiled_code"], self._relations(node), self.manifest.adapter)
        return self.translated(text, path)

    def _code(self, text: str, path: str, more_tables: Collection[str] = ()) -> Code:
        code = self.parsed.read(text, path)
        mistakes = Mistakes(f"{path}:{flaw}" for flaw in code.flaws)
        for table, line in code.reads.items():
            if not (table in self.files or table in self.own_models or table in more_tables):
                mistakes.append(f"{path}:{line}: it reads {table} directly. Use ref() or source().")
        mistakes.raise_if_any()
        return code

    def _add_keys(self, tests: list[Node]) -> None:
        """A key lets diffs match rows. It must be spelt as the column is, which is sure only if no SQL differs."""
        words = {word for file in self.files.values() for word in re.findall(r"\w+", file.text)}
        in_doubt = {"day", *(word.lower() for word in words if not word.islower())}
        for id, column in properties.keys(test for test in tests if not self._is_skipped(test)).items():
            file = self.files.get(self.tables.get(id, ""))
            if file and not file.is_view and column in words and column.lower() not in in_doubt:
                self.files[self.tables[id]] = file.with_settings({"key": (column,)})


def source_names(node: Node) -> list[str]:
    """What a source of this project may be called, in order to stand for one of dbt's unasked."""
    names = f"{node.get('source_name')}_{node['name']}", node["name"], node.get("identifier") or node["name"]
    return [identifier(name) for name in names]


def _delivered(source: Source, types: Mapping[str, str]) -> list[str]:
    columns = []
    for name in source.types:
        column = source.columns[name]
        reserved = [alias for alias in column.aliases if alias.lower() == "day" or alias.startswith("_")]
        if not (name == FILE_DATE and column.from_path):
            value = f"CAST({sql.name(name)} AS {types[name]})" if name in types else sql.name(name)
            columns.append(f"{value} AS {sql.name([*reserved, name][0])}")
    return columns


def _table_name(node: Node) -> str:
    prefix = "dbt_" if node["schema"].lower() in RESERVED_SCHEMAS else ""
    return f"{prefix}{node['schema']}.{node['alias']}".lower()


def _relation(node: Node) -> str:
    return re.sub(r'["`]', "", node.get("relation_name") or node["unique_id"]).lower()


def identifier(name: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", name.lower())
