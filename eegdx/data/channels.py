"""Reads amplifiers' channel labels: which electrode each channel measures, and against which reference."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from eegdx.data.montages import (
    EGI_NETS,
    TEN_FIVE,
    bank_number,
    ears_of,
    egi_net,
    electrode,
    input_number,
    montage_names,
)
from eegdx.data.reading.settings import Reading
from eegdx.data.reading.source import OTHER_UNIT, Channel

IGNORE = "ignore"
COMMON, LINKED_EARS, AVERAGE = "common", "linked_ears", "average"

_REFERENCES = {
    COMMON: re.compile(r"|ref ?\d?|reference|rf|org|cms|com|gnd|g\d\d?|0v"),
    LINKED_EARS: re.compile(r"le|lm|a12|aa|ears|\(?[am]1[+/ ,-]?[am]2\)?(/2)?|\(?[am]2[+/ ,-]?[am]1\)?(/2)?"),
    AVERAGE: re.compile(r"ar|av|ave|avg|avr|car|average"),
    "right_ear": re.compile("re|rm"),
}
_SIDES = {"le": "a1", "re": "a2", "lm": "m1", "rm": "m2"}
_PREFIX = re.compile(
    r"(?:(?:eeg|pol(?= )|raw(?=[_ .]))[\s_:.-]*)?(?:(?:ch|chan|channel)? ?\d+ ?[-_:. ] ?(?!v?ref)(?=[a-z]))?"
)
_SUFFIX = re.compile(r"(?:[\s_]*[(\[]?(?<![a-z0-9])(?:eeg|[uµμmn]v|(?:micro)?volts?)[)\]]?|\s*[(\[]v[)\]])?[.\s]*$")
_PARTS = re.compile(r"(.+?)[.\s]*(?:[-_:/–−]\s*(.+)|[(\[](.+)[)\]])?", re.DOTALL)
_UNPARTED = re.compile(r"([a-z]+(?:\d+|z)) ?(ref|le|avg?|[am][12]|a1a2)")
_UNPARTED_PAIR = re.compile(r"([a-z]+(?:\d+|z)) ?([a-z]+(?:\d+|z))")
_BRACKETED = re.compile(r"(?:eeg ?\d*|(?:ch|chan|channel) ?\d+) ?[(\[]([a-z]+(?:\d+|z)(?:-\w+)?)[)\]]")
_OTHER_SIGNALS = re.compile(r"eog|ecg|ekg|emg|cq|eq|hsi|imp|qual|pow|delta|theta|alpha|beta|gamma")
# On a Cyrillic keyboard these letters look the same.
_LOOKALIKES = str.maketrans("асормте", "acopmte")


class Lead(NamedTuple):
    """`reference` is an electrode, or one of the words of `_REFERENCES`, or `COMMON` if the file does not say."""

    site: str
    reference: str


@dataclass(frozen=True)
class Wiring:
    """What each channel of a file measures.

    `leads` and `names` have an item for each channel, which is None if it is not EEG. A name is an electrode, or a pair
    in a bipolar file. A lead without a name, such as A2-A1, can still give the difference between two references.
    """

    montage: str
    leads: list[Lead | None]
    names: list[str | None]
    is_bipolar: bool = False
    remedy: str = ""
    """Advice for the user, in case no channel has a name."""
    labels: Sequence[str] = ()
    """The labels that replaced the file's own, if any."""

    @property
    def problem(self) -> str:
        return f"The file has no scalp channels that are named after their electrodes. {self.remedy}"

    @property
    def unstored_reference(self) -> str | None:
        """The electrode that most channels are recorded against, if no channel holds it."""
        used = Counter(lead.reference for lead, name in zip(self.leads, self.names, strict=True) if lead and name)
        commonest = max(used, key=used.__getitem__, default="")
        is_unstored = not self.is_bipolar and commonest not in self.names
        return electrode(commonest, self.montage) if is_unstored else None


def wiring_of(
    channels: Sequence[Channel],
    reading: Reading,
    not_eeg: Collection[str] = (),
    stated: Sequence[tuple[str, str]] = (),
    net: str | None = None,
) -> Wiring:
    """Work out what each channel measures.

    `stated` holds the names and references in BIDS's channels.tsv. `net` is the EGI net to assume if the labels fit
    several.
    """
    references = {_plain(name): reference for name, reference in stated}
    channels = [c._replace(reference=c.reference or references.get(_plain(c.label), "")) for c in channels]
    wiring = _wiring(channels, reading, not_eeg, net)
    if any(wiring.names):
        return wiring
    if len(stated) != len(channels):
        is_bare = [channel.label for channel in channels] == [str(n + 1) for n in range(len(channels))]
        stated = [(name, "") for name in reading.channels or ()] if is_bare and not reading.channel_map else ()
    if len(stated) != len(channels):
        return wiring
    renamed = [c._replace(label=name, reference=ref) for c, (name, ref) in zip(channels, stated, strict=True)]
    return replace(_wiring(renamed, reading, not_eeg, net), labels=[name for name, _ in stated])


def _wiring(channels: Sequence[Channel], reading: Reading, not_eeg: Collection[str], net: str | None) -> Wiring:
    labels = [_plain(channel.label) for channel in channels]
    parts = _without_shared_prefix([_parts(label) for label in _without_copy_numbers(labels)])
    left_out = {_plain(label) for label in not_eeg}
    parts = [
        (site, second or _stated(channel)) if channel.is_eeg and label not in left_out else ("", "")
        for channel, label, (site, second) in zip(channels, labels, parts, strict=True)
    ]
    sites, remedy = _of_the_cap([site for site, _ in parts], reading.montage)
    mapping = {_plain(label): _plain(name) for label, name in reading.channel_map.items()}
    seen: Counter[str] = Counter()
    for place, (label, (first, second)) in enumerate(zip(labels, parts, strict=True)):
        seen[label] += 1
        keys = (f"{label}#{seen[label]}", label, first)
        if mapped := next((mapping[key] for key in keys if key in mapping), None):
            site, reference = _parts(mapped)
            # If the whole label is mapped, the text after its dash need not be a reference.
            parts[place] = site, reference or (second if _is_reference(second) or label not in mapping else "")
        else:
            parts[place] = sites[place], second
    montage = reading.montage or _montage_of([site for site, _ in parts], net)
    if not montage:
        nets = ", ".join(EGI_NETS.values())
        remedy = f"Its numbers fit several of EGI's nets. Set data.montage to the one that was worn: {nets}."
        return Wiring(TEN_FIVE, [None] * len(labels), [None] * len(labels), remedy=remedy)
    leads = _leads(parts, montage)
    # Among electrodes in volts, an input in microsiemens or degrees holds some other sensor.
    if any(lead and channel.unit.endswith("V") for lead, channel in zip(leads, channels, strict=True)):
        leads = [None if channel.unit == OTHER_UNIT else lead for lead, channel in zip(leads, channels, strict=True)]
    return _named(montage, leads, remedy)


def _plain(label: str) -> str:
    return " ".join(label.casefold().strip("\"' ").split())


def _stated(channel: Channel) -> str:
    """The reference in the channel's own field, if it is a known one.

    The field can hold any text, such as `between Cz and Pz`.
    """
    text = _plain(channel.reference)
    return text if _is_reference(text) or electrode(text, TEN_FIVE) else ""


def _without_copy_numbers(labels: Sequence[str]) -> list[str]:
    """MNE renames two channels of one label to `T4-0` and `T4-1`, and files keep that."""
    stems = {label[:-2] for label in labels if label.endswith("-0") and f"{label[:-2]}-1" in labels}
    return [label[:-2] if label[:-2] in stems and re.search(r"-\d$", label) else label for label in labels]


def _parts(label: str) -> tuple[str, str]:
    """Strip the manufacturer's prefix and suffix from a label, and split it at the dash."""
    if (inner := _BRACKETED.fullmatch(label)) and electrode(inner[1].partition("-")[0], TEN_FIVE):
        label = inner[1]
    label = _SUFFIX.sub("", _PREFIX.sub("", label.translate(_LOOKALIKES), 1), 1)
    pair = _UNPARTED_PAIR.fullmatch(label)
    is_pair = pair and all(electrode(end, TEN_FIVE) for end in pair.groups())
    match = pair if is_pair else _UNPARTED.fullmatch(label) or _PARTS.fullmatch(label)
    if not match or input_number(label) is not None:
        return label, ""
    first, second, remark = (*match.groups(""), "")[:3]
    second = second.removeprefix("eeg ") or (remark if _is_reference(remark) else "")
    # `T3/T7`, `T3 (T7)` and `E11 (Fz)` give one electrode two names.
    is_alias = first != second and electrode(first, TEN_FIVE) == (electrode(second, TEN_FIVE) or "")
    return first, "" if is_alias else second


def _without_shared_prefix(parts: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Remove a prefix that all electrodes share, as in `Unicorn_Fz`.

    If the prefixes differ, as in a table of band powers, the labels are not electrodes and stay as they are.
    """
    if any(electrode(first, TEN_FIVE) for first, _ in parts):
        return parts
    words = [re.split(r"[\s_:.-]+", f"{first} {second}".strip()) for first, second in parts]
    named = [len(each) > 1 and bool(electrode(each[-1], TEN_FIVE)) for each in words]
    prefixes = [" ".join(each[:-1]) for each, is_named in zip(words, named, strict=True) if is_named]
    if len(prefixes) < 2 or len(set(prefixes)) > 1 or _OTHER_SIGNALS.search(prefixes[0]):
        return parts
    return [(each[-1], "") if is_named else old for each, is_named, old in zip(words, named, parts, strict=True)]


def _of_the_cap(sites: list[str], montage: str | None) -> tuple[list[str], str]:
    """Turn numbered inputs into the cap's electrodes. Also returns advice for the user, in case none gets a name."""
    banks = {number for site in sites if (number := bank_number(site))}
    # In BioSemi's lettered banks, C3 and F4 are input numbers, and not the 10-20 electrodes of those names.
    if (banks >= set(range(3, 13)) or banks >= {3, 33}) and not {"fp1", "fz"} & set(sites):
        size = 16 * -(-max(banks) // 16)
        names = list(montage_names(montage)) if montage else []
        if montage == f"biosemi{size}" and "a3" not in names:
            return [names[n - 1] if (n := bank_number(site)) else site for site in sites], ""
        if "a3" in names and len(names) < 2 * size:
            return sites, ""
        cap = f"biosemi{size}" if size in (16, 32, 64, 128, 160, 256) else "the cap"
        remedy = f"They are BioSemi's banks. Set data.montage to {cap}, or name each in data.channel_map."
        return [""] * len(sites), remedy
    numbers = [input_number(site) for site in sites]
    if montage and "e1" in montage_names(montage) and "biosemi" not in montage:
        if (count := len(set(numbers) - {None})) >= 2 * (len(montage_names(montage)) - 1):
            return [""] * len(sites), f"Its {count} numbers are those of a larger net than data.montage, {montage}."
        shift = 0 in numbers
        return [site if n is None else f"e{n + shift}" for site, n in zip(sites, numbers, strict=True)], ""
    # Technicians type O1 and O2 with a zero.
    if {"01", "02"} <= set(sites) and "03" not in sites and sum(bool(electrode(s, TEN_FIVE)) for s in sites) >= 4:
        sites = [{"01": "o1", "02": "o2"}.get(site, site) for site in sites]
    sites = [f"e{n}" if n and site.startswith("e0") else site for site, n in zip(sites, numbers, strict=True)]
    remedy = "Name them in data.channel_map, as in `label: Fp1`."
    if sites == [str(n + 1) for n in range(len(sites))]:
        remedy = (
            f"List all {len(sites)} in their order in data.channels, or name some in data.channel_map, as in `1: Fp1`."
        )
    if sum(number is not None for number in numbers) >= min(EGI_NETS):
        remedy += " If they are the numbers of an EGI net, set data.montage, as in GSN-HydroCel-129."
    return sites, remedy


def _montage_of(sites: Sequence[str], net: str | None) -> str | None:
    numbers = {int(site[1:]) for site in sites if re.fullmatch(r"e[0-9]{1,3}", site)}
    if len(numbers) <= sum(site in montage_names(TEN_FIVE) for site in sites):
        return TEN_FIVE
    return egi_net(numbers) or net


def _is_reference(text: str) -> bool:
    return bool(text) and (text in ("a1", "a2", "m1", "m2") or any(f.fullmatch(text) for f in _REFERENCES.values()))


def _leads(parts: Sequence[tuple[str, str]], montage: str) -> list[Lead | None]:
    seconds = {second for _, second in parts}
    # Beside `RE` or `RM`, the L is for left, and not for linked.
    if seconds >= {"le", "re"} or seconds >= {"lm", "rm"}:
        parts = [(_SIDES.get(first, first), _SIDES.get(second, second)) for first, second in parts]
    numbered = {b for a, b in parts if re.fullmatch(r"ref ?\d", b) and electrode(a, montage)}

    def reference(text: str) -> str | None:
        if text in numbered and len(numbered) > 1:
            return f"Ref{text[-1]}"
        word = next((name for name, form in _REFERENCES.items() if form.fullmatch(text)), None)
        return word or electrode(text, montage) or (text.upper() if _is_reference(text) else None)

    leads = [
        Lead(site, known) if (site := electrode(a, montage)) and (known := reference(b)) else None for a, b in parts
    ]
    # An unknown suffix is the reference if most channels have it, and their electrodes do not also occur without it.
    sites = {lead.site for lead in leads if lead}
    odd = Counter(b for a, b in parts if not reference(b) and electrode(a, montage) not in (None, *sites))
    shared = {b for b, n in odd.items() if n >= 2 and n > odd.total() / 2 and not _OTHER_SIGNALS.search(b)}
    return [
        Lead(site, COMMON) if b in shared and (site := electrode(a, montage)) else lead
        for lead, (a, b) in zip(leads, parts, strict=True)
    ]


def _named(montage: str, leads: list[Lead | None], remedy: str) -> Wiring:
    ears, scalp = ears_of(montage), set(montage_names(montage).values()) - set(ears_of(montage))
    seconds = Counter(lead.reference for lead in leads if lead and lead.reference in scalp)
    # An electrode that most pairs share is their reference; in a bipolar chain none serves more than a few.
    shared = {name for name, n in seconds.items() if n > seconds.total() / 2 and (n >= 4 or n == seconds.total() > 1)}

    def is_referential(lead: Lead) -> bool:
        if lead.site in ears:
            return lead.reference not in ears and lead.reference not in scalp - shared
        return lead.reference in shared or lead.reference not in scalp

    named = [lead for lead in leads if lead and lead.site in scalp]
    if 2 * sum(map(is_referential, named)) >= len(named):
        return Wiring(montage, leads, [x.site if x and is_referential(x) else None for x in leads], remedy=remedy)
    ends = set(montage_names(montage).values())
    pairs = [
        "-".join(lead) if lead and set(lead) <= ends and set(lead) & scalp and len(set(lead)) == 2 else None
        for lead in leads
    ]
    return Wiring(montage, leads, pairs, is_bipolar=True)
