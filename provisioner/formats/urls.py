"""Keeps the secrets in a URL out of what is printed. A push endpoint can carry a token anywhere but in its host."""

import re

_URL = re.compile(r"""(https?://)([^\s/?#]*@)?([^\s/?#"]*/?[?#]?)((?:\\.|[^\s"])*)""", re.IGNORECASE)
# Google's errors link to these, and the link says which API is off in which project.
_GOOGLES_PAGES = re.compile(r"(console\.developers|(console\.|docs\.)?cloud)\.google\.com/")


def masked(text: str) -> str:
    """Return the text with only the scheme and host of each URL in it."""

    def hide(url: re.Match[str]) -> str:
        scheme, login, host, rest = url.groups()
        if rest and not _GOOGLES_PAGES.fullmatch(host):
            rest = "(hidden)"
        if login:
            return f"{scheme}(hidden)@{host}{rest}"
        return f"{scheme}{host}{rest}"

    return _URL.sub(hide, text)
