"""Says what was left out: in one error for unreadable images, or in notes beside the rows."""

from collections.abc import Iterator, Mapping

from cvlesson.core.data import Array
from cvlesson.core.errors import InputError, a_few, counted
from cvlesson.core.results import Note
from cvlesson.sources.columns import texts
from cvlesson.sources.decoding.formats import MISSING, TO_CONVERT
from cvlesson.sources.listing import Listing
from cvlesson.sources.read_options import ReadOptions
from cvlesson.sources.readers.folder import CONVERTED, NOT_IMAGES

Faults = dict[str, list[str]]  # why -> ids

_MOST_NAMED = 200


def omissions(listing: Listing, faults: Faults, depth: str) -> tuple[list[Note], dict[str, list[str]]]:
    """The notes on how the data was read, and the skipped files by reason."""
    unreadable = {f"unreadable ({why})": ids for why, ids in faults.items()}
    skipped = {reason: ids for reason, ids in {**listing.skipped, **unreadable}.items() if ids}
    notes = [*listing.notes, *_skip_notes(skipped)]
    if listing.groups and (alone := texts(listing.ids[listing.groups.codes < 0])):
        text = f"No group is given for {counted(len(alone), 'image')}, so only likeness can group them: {a_few(alone)}."
        notes.append(Note("warning", "ungrouped", text))
    if depth == "8-bit and 16-bit":
        notes.append(Note("warning", "depth", "8-bit images lie among 16-bit ones, and are scaled to 0..65535."))
    return notes, skipped


def _skip_notes(skipped: Mapping[str, list[str]]) -> Iterator[Note]:
    for reason, ids in skipped.items():
        text = f"Skipped {counted(len(ids), 'file' if reason == NOT_IMAGES else 'image')}, {reason}: {a_few(ids)}."
        yield Note("info" if reason in (NOT_IMAGES, CONVERTED) else "warning", "skipped", text)


def faults_by_cause(failed: Mapping[int, str], ids: Array) -> Faults:
    faults: Faults = {}
    for row, why in sorted(failed.items()):
        faults.setdefault(why, []).append(str(ids[row]))
    return faults


def check_faults(faults: Faults, count: int, reading: ReadOptions) -> None:
    unreadable = sum(map(len, faults.values()))
    if not faults or (reading.skip_unreadable and unreadable < count):
        return
    mend = "convert" if all(why.endswith(TO_CONVERT) for why in faults) else "repair"
    if unreadable < count:
        hint = f"{mend} or remove them, or go on without them with --skip-unreadable"
    else:
        hint = "no image is left; " + ("convert them first" if mend == "convert" else "check the paths and the files")
    if not "".join(faults.get(MISSING, ())).isascii():
        hint += "; if the names are garbled, give the table's --encoding, or save it as UTF-8"
    named = "; ".join(f"{a_few(ids, _MOST_NAMED)} ({why})" for why, ids in faults.items())
    raise InputError(f"{counted(unreadable, 'image')} cannot be read: {named}", hint)
