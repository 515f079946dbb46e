"""Keeps a database's password out of the errors that the command line prints about its arguments."""

import re

import click


def may_hold_password(text: str) -> bool:
    return bool(re.search(r"://|:[^:]*@|password\s*=", text, re.IGNORECASE))


class CommandWithUrl(click.Command):
    """A command whose parameter `url` takes a database's URL.

    Click quotes any value that it refuses. So a surplus argument, or a URL in the wrong place, is refused here first.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            values, surplus, _ = self.make_parser(ctx).parse_args(list(args))
        except click.NoSuchOption as error:
            # A mistyped option may have run into its value, as in --frompostgresql://USER:PASSWORD@HOST.
            if re.fullmatch(r"[-a-z]+", error.option_name):
                raise
            raise click.UsageError(
                "An option is unknown. It is not shown, since it may hold a password.", ctx
            ) from None
        if surplus:
            raise click.UsageError(
                "There are too many arguments. They are not shown, since one may hold a password. "
                "Put the URL, and any pattern with a *, in quotes.",
                ctx,
            )
        for parameter in self.params:
            value = str(values.get(parameter.name or ""))
            if parameter.name != "url" and may_hold_password(value):
                raise click.UsageError(
                    f"{parameter.get_error_hint(ctx)} was given what looks like a database's URL. "
                    "It is not shown, since it may hold a password.",
                    ctx,
                )
        return super().parse_args(ctx, args)
