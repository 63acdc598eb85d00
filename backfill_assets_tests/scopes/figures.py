from backfill_assets_tests.sandbox import january


def by_region(shop, day):
    return dict(shop.rows(f"SELECT region, revenue FROM mart.daily WHERE day = '{january(day)}'"))


def scoped(shop, first, last, *scope, code=0, options=()):
    flags = [word for condition in scope for word in ("--scope", condition)]
    return shop.run(january(first), january(last), *flags, *options, code=code)


def waiting(shop, kind):
    """How many landed rows are `pending` or `declined`."""
    return sum(entry["rows"] for entry in shop.do("status")[kind])


def assert_sound(shop):
    result = shop.cli("verify", "--rebuild")
    assert result.code == 0, result.text
