"""Refuses an option that is given twice and takes one value. The parser would silently keep the last."""

from typing import Any

from typer.core import TyperCommand

from sensorday.domain.errors import Invalid


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option in self.params:
            if given.count(option) > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise Invalid(f"{max(option.opts, key=len)} is given {given.count(option)} times; give it once")
        return super().parse_args(ctx, args)
