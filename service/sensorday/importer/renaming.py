"""`--rename` and `--skip`, applied to the names in a file."""

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.memo import Memo
from sensorday.domain.readings import Draft, Value
from sensorday.importer.options import Options, folded


class Renaming:
    """Remembers which options found their name, since one that found none is a typing mistake."""

    def __init__(self, options: Options) -> None:
        self._new: dict[str, str | None] = {**options.renames, **dict.fromkeys(options.skip)}
        self._typed = {folded(old): old for old in self._new}
        self._unused = dict.fromkeys(self._new)
        self._metrics = Memo(self.name_for, size=4096, keep=lambda name: len(name) <= 200)

    def mentions(self, *spellings: str) -> bool:
        return self._find(spellings) is not None

    def name_for(self, name: str, *other_spellings: str) -> str | None:
        """What to store `name` as; None to leave it out."""
        old = self._find((name, *other_spellings))
        if old is None:
            return name
        self._unused.pop(old, None)
        return self._new[old]

    def apply(self, draft: Draft, line: int) -> None:
        if not self._new:
            return
        values: dict[str, Value] = {}
        for old, value in draft.values.items():
            if (new := self._metrics[old]) is None:
                continue
            if new in values:
                raise Invalid(f"line {line}: two values would be stored as {shown(new)}; rename one (--rename)")
            values[new] = value
        draft.values = values
        if draft.quoted:
            draft.quoted = {new: text for old, text in draft.quoted.items() if (new := self._metrics[old])}
        if draft.origins:
            draft.origins = {new: origin for old, origin in draft.origins.items() if (new := self._metrics[old])}
        if draft.units:
            draft.units = {new: unit for old, unit in draft.units.items() if (new := self._metrics[old])}

    def unused(self) -> list[str]:
        """The names that have matched nothing so far."""
        return list(self._unused)

    def _find(self, spellings: tuple[str, ...]) -> str | None:
        exact = (spelling for spelling in spellings if spelling in self._new)
        loose = (self._typed[key] for key in map(folded, spellings) if key in self._typed)
        return next(exact, None) or next(loose, None)
