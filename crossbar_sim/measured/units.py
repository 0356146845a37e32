"""The quantities that measurements hold, and how headers spell them and their units."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """``factor`` times a value is in the SI unit ``symbol``."""

    factor: float
    symbol: str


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


def _prefixed(symbol: str, prefixes: str) -> dict[str, Unit]:
    factors = {"": 1.0, "G": 1e9, "M": 1e6, "k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
    return {prefix + symbol: Unit(factors[prefix], symbol) for prefix in ("", *prefixes)}


# Parameter analysers put a terminal before the letter, as in AV and DrainI, or a qualifier after it, as in Vforce.
_TERMINAL = r"(?:[ab]|drain|source|src|gate|anode|cathode|top|bottom|smu\d)"
_QUALIFIER = r"(?:ds?|s|g|top|te|be|in|out|force|meas|app(?:lied)?|read|src|source|port|ch|dut)"

TIME = Quantity(
    "time",
    r"t|time(stamp)?\d*|age|elapsed",
    _prefixed("s", "mun") | {"min": Unit(60.0, "s"), "h": Unit(3600.0, "s"), "days": Unit(86400.0, "s")},
)
VOLTAGE = Quantity("voltage", rf"(v{_QUALIFIER}*|{_TERMINAL}v|u|volt(s|age)?|bias)\d*", _prefixed("V", "m"))
CURRENT = Quantity("current", rf"(i{_QUALIFIER}*|{_TERMINAL}i|curr(ents?)?)\d*", _prefixed("A", "munp"))
READING = Quantity(
    "reading",
    r"([rg]|resistances?|conductances?)\d*|[lh]rs|[rg]o(n|ff)",
    _prefixed("ohm", "kMG") | _prefixed("S", "mun"),
)
LEVEL = Quantity("level", r"(level|target|state)\d*", {})
PULSE = Quantity("pulse", r"p(ul|lu)ses?", {})  # the misspelling is common in published data
CELL = Quantity("cell", r"cell|device|dut", {})

_MEASURED = TIME, VOLTAGE, CURRENT, READING
_DERIVED = re.compile(r"abs|log\d*|ln|density|compliance|limit|range|std|sd|sigma|err(or)?|min|max|width|step")
_LONG = {
    "micro": "u",
    "milli": "m",
    "nano": "n",
    "kilo": "k",
    "sec(ond)?s?": "s",
    "min(ute)?s?": "min",
    "^h(ou)?rs?$": "h",
    "^d(ay)?$": "days",
    "volts?": "V",
    "amp(ere)?s?": "A",
    "(ohms?|\u03a9)": "ohm",
    "siemens": "S",
    "\u03bc": "u",
    " ": "",
}


@lru_cache(maxsize=1024)
def _spelling(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    for pattern, symbol in _LONG.items():
        text = re.sub(pattern, symbol, text, flags=re.IGNORECASE)
    return text


def is_unit(text: str) -> bool:
    """Whether ``text`` spells a unit of a quantity that is measured."""
    return any(quantity.unit(text) for quantity in _MEASURED)


class Heading(NamedTuple):
    """What a column's header says."""

    words: tuple[str, ...]  # in lower case, without the unit
    unit: str  # as it is written, or ""
    quantity: Quantity | None
    named: bool  # whether a word names the quantity. If not, only the unit suggests it
    derived: bool  # whether it is a magnitude, a limit, a spread or the like

    @property
    def channel(self) -> str:
        """The header without its quantity. It is the same for V1 and I1, and for AV and AI."""
        return re.sub(r"voltage|current|volts?|curr|[uvi]", "", "".join(self.words))


@lru_cache(maxsize=4096)
def read_heading(header: str) -> Heading:
    """The meaning of a header such as "Drain current (mA)", "I/mA", "current_mA", "DrainI" or "CH2"."""
    header = re.sub(r"(?<=[^\d\s])\.\d+$", "", unicodedata.normalize("NFKC", header).strip()[:200])  # pandas' repeats
    if meter := re.fullmatch(r"smu\d\.(time|v|i|r)(\[\d+\])*", header, re.IGNORECASE):  # a source meter's SI columns
        header = {"time": "time (s)", "v": "v (V)", "i": "i (A)", "r": "r (ohm)"}[meter[1].lower()]
    elif re.fullmatch(r"(ch|c|channel)[ _]?\d|(ch|channel)[ _]?[a-d]", header, re.IGNORECASE):  # an oscilloscope's
        header += " (V)"
    name, unit = _split(header)
    words = tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    derived = "|" in name or any(_DERIVED.fullmatch(word) for word in words)

    # Seconds and siemens differ only in their case.
    by_unit = [each for each in _MEASURED if each.unit(unit)]
    if len(by_unit) > 1:
        by_unit.sort(key=lambda each: (each is TIME) == _spelling(unit).endswith("S"))
    for word in words:
        for quantity in *_MEASURED, LEVEL:
            # A short word is easily something else, as in "T (K)".
            if re.fullmatch(quantity.words, word) and (len(word) > 3 or not unit or quantity in by_unit):
                return Heading(words, unit, quantity, named=True, derived=derived)
    counters = [each for each in (PULSE, CELL) if any(re.fullmatch(each.words, word) for word in words)]
    if counters and not by_unit:
        return Heading(words, unit, counters[0], named=True, derived=derived)
    return Heading(words, unit, by_unit[0] if by_unit else None, named=False, derived=derived)


def _split(header: str) -> tuple[str, str]:
    """A header's name and its unit."""
    if bracketed := re.fullmatch(r"(.*?)[(\[]\s*([^\d\s()\[\]][^()\[\]]*?)\s*[)\]]", header):
        function = bracketed[1].lower().strip() in ("abs", "log", "ln")
        return (header, "") if function else (bracketed[1], bracketed[2])
    if (suffixed := re.fullmatch(r"(.*[^\s_/,-])([\s_/,-]+)(\w+)", header)) and is_unit(suffixed[3]):
        name, separator, unit = suffixed.groups()
        a_value = re.search(r"(@|\bat|\.)\s*[-\d.]+$", name)  # as in "R at 0.1 V"
        a_label = separator == " " and len(unit) == 1 and read_heading(name).quantity not in _MEASURED  # "Sample A"
        if not (a_value or a_label):
            return name, unit
    return ("", header) if len(header) > 1 and header.lower() != "hrs" and is_unit(header) else (header, "")
