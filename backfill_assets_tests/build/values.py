"""Values of every type that DuckDB has, as SQL. Two values of a type are the same only if their SQL is."""

from dataclasses import dataclass

from hypothesis import strategies as st

from backfill_assets import sql


def _whole(bits, signed=True):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    return [str(n) for n in {low, high, 0, 1, -1, -2, 2**32 + 1, 2**64, 2**64 + 1} if low <= n <= high]


_MOMENTS = ["1970-01-01 00:00:00", "1969-12-31 23:59:59", "2025-01-01 12:00:00"]
SPELLINGS = {
    "BOOLEAN": ["true", "false"],
    **{name: _whole(bits) for name, bits in {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}.items()},
    **{name: _whole(bits, False) for name, bits in {"UTINYINT": 8, "USMALLINT": 16, "UINTEGER": 32}.items()},
    "UBIGINT": _whole(64, False),
    "HUGEINT": _whole(128),
    "UHUGEINT": _whole(128, False),
    "BIGNUM": [*_whole(128), "9" * 50],
    "DECIMAL(4,2)": ["0", "-0.01", "0.01", "99.99"],
    "DECIMAL(18,2)": ["0", "-0.01", "0.01", "9" * 16],
    "DECIMAL(38,2)": ["0", "-0.01", "0.01", "-0.02", "184467440737095516.16", "9" * 36],
    "FLOAT": ["0", "1", "-1", "0.1", "nan", "inf", "-inf"],
    "DOUBLE": ["0", "1", "-1", "1.000000000001", "1e300", "nan", "inf", "-inf"],
    "VARCHAR": ["", " ", "a", "A", "NULL", "a, b", "[a]", "'", "\\", "a\0", "\1", "\u00e9", "e\u0301"],
    "JSON": ["null", "1", '"1"', "[]", "{}", '{"a":1}'],
    "BLOB": ["", "\\x00", "\\x01", "\\x00\\x00", "\\x01\\x00", "\\xFF", "a"],
    "BIT": ["0", "1", "00", "01", "00000000", "000000000"],
    "UUID": [f"{a * 8}-{a * 4}-{a * 4}-{b * 4}-{b * 12}" for a in "08f" for b in "0f"],
    "DATE": ["1970-01-01", "1969-12-31", "2025-01-01", "infinity"],
    "TIME": ["00:00:00", "00:00:00.000001", "23:59:59"],
    "TIME_NS": ["00:00:00", "00:00:00.000000001", "23:59:59"],
    "TIME WITH TIME ZONE": ["12:00:00+01", "11:00:00+00", "12:00:00+00"],
    "TIMESTAMP_S": _MOMENTS,
    "TIMESTAMP_MS": [*_MOMENTS, "1970-01-01 00:00:00.001"],
    "TIMESTAMP": [*_MOMENTS, "1970-01-01 00:00:00.000001", "infinity"],
    "TIMESTAMP_NS": [*_MOMENTS, "1970-01-01 00:00:00.000000001"],
    "TIMESTAMP WITH TIME ZONE": [f"{moment}+00" for moment in _MOMENTS],
    "TIMESTAMPTZ_NS": [f"{moment}+00" for moment in (*_MOMENTS, "1970-01-01 00:00:00.000000001")],
    "INTERVAL": ["0 days", "1 day", "-1 day", "24 hours", "30 days", "1 month", "1 microsecond"],
    "ENUM('a', 'b')": ["a", "b"],
    "GEOMETRY": ["POINT (0 0)", "POINT (0 1)", "POINT (1 0)", "LINESTRING (0 0, 1 1)"],
}
_VARIANTS = ["0", "-1", "'0'", "''", "[1]", "[1, 1]", "{a: 1}", "{b: 1}", "{a: '1'}", "true", "12.5"]


@dataclass(frozen=True)
class Kind:
    name: str
    filled: st.SearchStrategy

    @property
    def values(self):
        return st.one_of(self.filled, st.just(self.cast("NULL")))

    def cast(self, value):
        return f"({value})::{self.name}"


def _kind(name, values):
    return Kind(name, values.map(lambda value: f"({value})::{name}"))


def simple_values(name):
    return _VARIANTS if name == "VARIANT" else [sql.literal(text) for text in sorted(SPELLINGS[name])]


def _list(item):
    return _kind(f"{item.name}[]", st.lists(item.values, max_size=2).map(lambda items: f"[{', '.join(items)}]"))


def _array(item):
    return _kind(f"{item.name}[2]", st.builds("[{}, {}]".format, item.values, item.values))


def _map(item):
    entries = st.dictionaries(st.sampled_from(["'k'", "'l'"]), item.values, max_size=2)
    spelt = entries.map(lambda found: "MAP {" + ", ".join(f"{key}: {found[key]}" for key in sorted(found)) + "}")
    return _kind(f"MAP(VARCHAR, {item.name})", spelt)


def _struct(a, b):
    return _kind(f"STRUCT(a {a.name}, b {b.name})", st.builds("{{a: {}, b: {}}}".format, a.values, b.values))


def _tuple(a, b):
    return _kind(f"TUPLE({a.name}, {b.name})", st.builds("row({}, {})".format, a.values, b.values))


def _union(a, b):
    members = a.filled.map("union_value(a := {})".format) | b.filled.map("union_value(b := {})".format)
    return _kind(f"UNION(a {a.name}, b {b.name})", members)


def _nested(inner):
    return st.one_of(
        *(st.builds(make, inner) for make in (_list, _array, _map)),
        *(st.builds(make, inner, inner) for make in (_struct, _tuple, _union)),
    )


SIMPLE = [*SPELLINGS, "VARIANT"]
_simple = st.sampled_from([_kind(name, st.sampled_from(simple_values(name))) for name in SIMPLE])
kinds = st.one_of(_simple, _nested(_simple), _nested(_simple | _nested(_simple)))
