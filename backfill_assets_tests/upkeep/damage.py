"""Finding stored files, and doing to them what disks and people do."""


def stored(box, pattern="**/*"):
    return sorted(path for path in (box.root / ".backfill/store").glob(pattern) if path.is_file())


def name(box, path):
    return path.relative_to(box.root / ".backfill/store").as_posix()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def failures(report):
    return [each["message"] for each in report["findings"] if each["status"] == "fail"]


def everything(box, *release):
    """All that a release shows of the shop's orders, with where each row came from."""
    tables = ("raw.orders", "staging.orders", "staging.rates", "mart.orders", "mart.daily")
    listed = ", ".join(f"(SELECT list(t ORDER BY t)::VARCHAR FROM {table} t)" for table in tables)
    return box.do("query", f"SELECT [{listed}] AS tables", *release)
