"""A person at the review app, over real HTTP: they open pages, and send the forms that they find there."""

import html
import re
import time
from urllib.parse import urljoin

import requests


class Page:
    def __init__(self, response):
        self.response, self.status, self.html = response, response.status_code, response.text
        words = html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(a|b|time|strong)\b[^>]*>", "", self.html)))
        self.text = " ".join(words.split())

    @property
    def buttons(self):
        return [html.unescape(label) for label in re.findall(r"<button[^>]*>([^<]+)</button>", self.html)]

    def form(self, button):
        """The address and the fields that a button sends."""
        for action, body in re.findall(r'<form[^>]* action="([^"]*)"[^>]*>(.*?)</form>', self.html, re.DOTALL):
            if pressed := re.search(rf"<button([^>]*)>{re.escape(button)}</button>", body):
                fields = re.findall(
                    r'name="(\w+)" value="([^"]*)"', " ".join([*re.findall("<input[^>]*", body), pressed[1]])
                )
                own = re.search(r'formaction="([^"]*)"', pressed[1])
                return own[1] if own else action, {name: html.unescape(value) for name, value in fields}
        raise AssertionError(f"There is no button {button}: {self.text}")


class Person:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False

    def open(self, path, **options):
        return self._when_ready(self.session.get(urljoin(self.url, path), **options))

    def press(self, page, button, headers=None, **filled_in):
        path, fields = page.form(button)
        return self.post(path, fields | filled_in, headers)

    def post(self, path, fields, headers=None):
        return self._when_ready(
            self.session.post(self.url + path, fields, headers={"Origin": self.url} | (headers or {}))
        )

    def at_provider(self, path="/sign-in"):
        """The provider's page, to which the app sends them."""
        return self.session.get(self.url + path, allow_redirects=False).headers["Location"]

    def sign_in(self, name, path="/sign-in"):
        return self._when_ready(self.session.post(self.at_provider(path), {"sub": name}))

    def _when_ready(self, response):
        while response.status_code == 202:
            time.sleep(0.1)
            response = self.session.get(response.url)
        return Page(response)
