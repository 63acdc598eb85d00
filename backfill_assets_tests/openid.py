"""Serves `oidc-provider-mock` on the given port. Unlike its own command, this insists on PKCE."""

import os
import sys
from urllib.parse import parse_qs, urlsplit

import flask
import oidc_provider_mock
from authlib.oauth2.rfc7636 import create_s256_code_challenge


def provider():
    app, challenges = oidc_provider_mock.app(require_nonce=True), {}
    app.debug = False

    @app.after_request
    def remember_challenge(response):
        for code in parse_qs(urlsplit(response.location or "").query).get("code", ()):
            challenges[code] = flask.request.args.get("code_challenge")
        return response

    @app.before_request
    def require_verifier():
        form = flask.request.form
        if "code" in form and challenges.get(form["code"]) != create_s256_code_challenge(form.get("code_verifier", "")):
            return {"error": "invalid_grant"}, 400
        return None

    return app


if __name__ == "__main__":
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # It is on loopback.
    provider().run("127.0.0.1", int(sys.argv[1]))
