"""The quantities that measurements hold, and how headers spell them and their units."""

import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """``factor`` times a value is in SI units. For a resistance, its reciprocal is then the conductance."""

    factor: float
    ohms: bool = False


class Quantity(NamedTuple):
    name: str
    words: str  # a pattern for a word that names it in a header
    units: dict[str, Unit]

    def unit(self, text: str) -> Unit | None:
        """The unit that ``text`` spells. Letter case matters only where it must: mohm is not Mohm."""
        spelt = _spelling(text)
        if spelt.lower() == "mohm" and not spelt.startswith("M"):
            return None
        return {name.lower(): unit for name, unit in self.units.items()}.get(spelt.lower())


def _prefixed(symbol: str, prefixes: str, ohms: bool = False) -> dict[str, Unit]:
    factors = {"": 1.0, "G": 1e9, "M": 1e6, "k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
    return {prefix + symbol: Unit(factors[prefix], ohms) for prefix in ("", *prefixes)}


TIME = Quantity("time", r"t|time(stamp)?", _prefixed("s", "mun") | {"min": Unit(60.0)})
VOLTAGE = Quantity("voltage", r"[vu]\d?|volt(s|age)?|bias", _prefixed("V", "m"))
CURRENT = Quantity("current", r"i\d?|curr(ent)?", _prefixed("A", "munp"))
READING = Quantity("reading", r"[rg]|resistance|conductance", _prefixed("ohm", "kMG", True) | _prefixed("S", "mun"))
LEVEL = Quantity("level", r"level|target|state", {})

_LONG = {"sec(ond)?s?": "s", "volts?": "V", "amp(ere)?s?": "A", "(ohms?|\u03a9)": "ohm", "siemens": "S", "\u03bc": "u"}


def _spelling(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    for pattern, symbol in _LONG.items():
        text = re.sub(pattern, symbol, text, flags=re.IGNORECASE)
    return text


def is_unit(text: str) -> bool:
    return any(quantity.unit(text) for quantity in (TIME, VOLTAGE, CURRENT, READING))


def split_header(header: str) -> tuple[list[str], str]:
    """A header's words in lower case, and its unit if any, as in "Drain current (mA)", "I/mA" or "current_mA"."""
    header = unicodedata.normalize("NFKC", header).strip()
    if meter := re.fullmatch(r"smu\d\.(time|v|i|r)(\[\d+\])*", header, re.IGNORECASE):  # a source meter's SI columns
        word = meter[1].lower()
        return [word], {"time": "s", "v": "V", "i": "A", "r": "ohm"}[word]
    name, unit = header, ""
    if bracketed := re.fullmatch(r"(.*?)[(\[]\s*([^\d()\[\]]+?)\s*[)\]]", header):
        name, unit = bracketed.groups()
    elif (suffixed := re.fullmatch(r"(.+)[\s_/,-](\w+)", header)) and is_unit(suffixed[2]):
        name, unit = suffixed.groups()
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()), unit
