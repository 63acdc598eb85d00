"""Who someone has proved to be, and the terms on how they prove it. Any other name was only typed."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from backfill_assets.core.values import Section, Value

GROUP = "group:"
"""Goes before a group's name in a list of people."""
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _safe_url(value: str) -> str:
    url = urlsplit(value)
    if not (url.hostname and url.scheme in {"http", "https"} and url.port != 0) or url.query or url.fragment:
        raise ValueError(f"{value!r} is not a web address. Write one such as https://login.example.com")
    if url.username is not None:
        raise ValueError("it has a user name in it. Leave that out")
    if url.scheme == "http" and url.hostname not in LOOPBACK:
        raise ValueError(f"{value} is not encrypted, so a sign-in could be read on its way. Use https://")
    return value


def _variable(value: str) -> str:
    if not value.isidentifier():
        raise ValueError("give the name of an environment variable that holds the secret, and not the secret")
    return value


SafeUrl = Annotated[str, AfterValidator(_safe_url)]


class Provider(Section):
    issuer: SafeUrl
    """The provider's issuer URL, exactly as its tokens give it."""
    client_id: str = Field(min_length=1)
    """The review app's id at the provider."""
    client_secret_env: Annotated[str, AfterValidator(_variable)] | None = None
    """The environment variable that holds the client's secret. A public client has none."""
    scopes: tuple[str, ...] = ("email", "profile")
    """What to ask for besides `openid`. Some providers need `groups` too."""
    groups_claim: str = "groups"
    """The claim of the ID token that lists a person's groups."""


class Signing(Section):
    oidc: Provider | None = None
    """The OpenID Connect provider through which people sign in. Unless set, they type a name."""
    require_sign_in: bool = False
    """Only people who have signed in can approve, waive or lift a freeze. It implies `history.guard_terms`."""
    four_eyes: bool = False
    """No one approves or waives a backfill that they asked for. It implies `history.guard_terms`."""


class Identity(Value):
    """What a provider has vouched for."""

    issuer: str
    subject: str
    email: str | None = None
    """Only if the provider has verified it."""
    username: str | None = None
    """People may choose their own, so it grants nothing."""
    groups: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.email or (f"{self.username} ({self.subject})" if self.username else self.subject)

    def is_listed_as(self, entry: str) -> bool:
        if entry.startswith(GROUP):
            return entry.removeprefix(GROUP).strip() in self.groups
        # Only ASCII letters are folded: under Unicode's rules, two people's addresses can be equal.
        return "@" in entry and self.email is not None and entry.encode().lower() == self.email.encode().lower()

    def goes_by(self, name: str) -> bool:
        """Whether a typed name may be this person's. It errs towards yes, so it is only ever used to refuse."""
        names = filter(None, [str(self), self.email, self.username])
        return any(name.strip().casefold() in {own.casefold(), own.casefold().partition("@")[0]} for own in names)


Who = Identity | str
"""Someone who has signed in, or a typed name."""


def can_be_proved(entry: str) -> bool:
    """Whether an entry in a list of people is one that someone can sign in as."""
    return "@" in entry or entry.startswith(GROUP)
