"""A project's Iceberg tables, as a reader with PyIceberg has them."""

from contextlib import contextmanager

from pyiceberg.catalog import load_catalog

from backfill_assets import sql

DAILY = "SELECT day, region, count(*) AS orders, sum(usd) AS revenue{} FROM mart.orders GROUP BY ALL"


class Lake:
    def __init__(self, project, **settings):
        self.project, self.folder = project, project.root / "lake"
        self.settings = settings or {"uri": f"sqlite:///{self.folder}/catalog.db", "warehouse": f"file://{self.folder}"}

    @contextmanager
    def catalog(self):
        with load_catalog("shop", **self.settings) as catalog:
            yield catalog

    @contextmanager
    def down(self):
        file = self.folder / "catalog.db"
        aside = file.rename(self.folder / "aside")
        file.mkdir()
        yield
        file.rmdir()
        aside.rename(file)

    def table(self, name):
        with self.catalog() as catalog:
            return catalog.load_table(name)

    def names(self):
        with self.catalog() as catalog:
            return {".".join(name) for space in catalog.list_namespaces() for name in catalog.list_tables(space)}

    def arrow(self, name, release=None):
        scan = self.table(name).scan()
        return (scan.use_ref(f"release-{release}") if release else scan).to_arrow()

    def rows(self, name, columns="*", release=None):
        with sql.connect() as db:
            db.register("shown", self.arrow(name, release))
            return db.execute(f"SELECT {columns} FROM shown ORDER BY ALL").fetchall()

    def revenue(self, release=None):
        return self.rows("mart.daily", "sum(revenue)", release)[0][0]

    def live(self):
        return self.rows("ops.releases", "max(release) FILTER (is_live)")[0][0]

    def whole_release(self):
        """The documented way: the pointer first, and then each table by that tag."""
        number = self.live()
        return number, self.revenue(number), self.rows("mart.orders", "sum(usd)", number)[0][0]

    def tags(self, name):
        return sorted(int(ref.removeprefix("release-")) for ref in self.table(name).refs() if "release-" in ref)

    def files(self, *tables):
        """The data files in the folder, without those of `ops`."""
        folders = [self.folder / name.replace(".", "/") for name in tables] or [
            folder for folder in self.folder.glob("*/*") if folder.parent.name != "ops"
        ]
        return {path for folder in folders for path in folder.rglob("*.parquet")}

    def assert_is_the_warehouse(self, *names):
        for name in names or ("mart.orders", "mart.daily", "staging.orders", "staging.rates"):
            assert self.rows(name) == self.project.rows(f"FROM {name} ORDER BY ALL"), name
            assert self.arrow(name).column_names == [row[0] for row in self.project.rows(f"DESCRIBE {name}")]
