from sensorday.core.numbers import Scaled


def plain(values):
    """A draft's values, with numbers as Decimal."""
    return {name: value.as_decimal() if isinstance(value, Scaled) else value for name, value in values.items()}
