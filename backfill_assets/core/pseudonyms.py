"""What a `personal` column keeps in place of a value."""

import hashlib


def pseudonym(salt: str, value: str) -> str:
    return hashlib.sha256((salt + value).encode(errors="surrogatepass")).hexdigest()
