"""Generated tasks in which what a transform does to each label is known by construction.

The audit's thresholds were tuned on these. held_out_tasks.py has others.
"""

from typing import NamedTuple
from zlib import crc32

import cv2
import numpy as np

from cvlesson.checks.finding import Finding
from cvlesson.checks.label_audit.verdicts import audit
from cvlesson.data.image_set import ImageSet
from cvlesson.ops.parsing import parse_call

FINE = 4  # shapes are drawn this many times larger, then averaged down
MILD = "shift jitter rotate zoom exposure contrast noise blur brightness"
TURNS = "hflip vflip rot90 rot180"


class Task(NamedTuple):
    """`breaks` maps a transform to {class: (the classes it may become, the share that does)}."""

    name: str
    classes: tuple[str, ...]
    draw: object
    breaks: dict
    harmless: str  # transforms under which no class becomes another
    held_out: bool

    @property
    def transforms(self):
        return [*self.breaks, *(name for name in self.harmless.split() if name not in self.breaks)]

    def images(self, per_class, seed):
        rng = np.random.default_rng([seed, crc32(self.name.encode())])
        look = Look(int(rng.choice([20, 24, 28, 32, 40])), rng.uniform(3, 14), bool(rng.random() < 0.35))
        names = self.classes * per_class
        images = np.stack([self.draw(rng, name, look) for name in names]).round().clip(0, 255).astype(np.uint8)
        labels = np.arange(len(names)) % len(self.classes)
        return ImageSet.of(images.reshape(*images.shape[:3], -1), labels, self.classes)


class Look(NamedTuple):
    """What one data set's images share, and another seed changes."""

    side: int
    noise: float
    colour: bool


class Outcome(NamedTuple):
    finding: Finding
    breaks: bool
    alarm: bool
    found: bool  # an alarm that names a right class
    share: float | None
    whole: bool  # every image turns into the same class


def outcomes(task, per_class, seed):
    """Each finding beside the known answer."""
    calls = [parse_call("transform", text) for text in task.transforms]
    for place, finding in enumerate(audit(task.images(per_class, seed), calls, None, seed)):
        text, name = task.transforms[place // len(task.classes)], task.classes[finding.label]
        targets, share = task.breaks.get(text, {}).get(name, ((), 0.0))
        alarm = finding.verdict == "becomes"
        found = alarm and task.classes[finding.becomes] in targets
        yield Outcome(finding, bool(targets), alarm, found, share, share == 1 and len(targets) == 1)


TASKS = {}


def task(classes, breaks=None, harmless="", held_out=False):
    def register(draw):
        parts = tuple(classes.split()), draw, breaks or {}, harmless, held_out
        TASKS[draw.__name__] = Task(draw.__name__, *parts)

    return register


def cycle(*rings):
    """Each class of a ring becomes the next."""
    return {a: ((b,), 1.0) for ring in map(str.split, rings) for a, b in zip(ring, ring[1:] + ring[:1], strict=True)}


def turns(source, targets, share=1.0):
    return {source: (tuple(targets.split()), share)}


def strokes(rng, look, lines, *, width=0.2, angle=0.0, tilt=6, wander=0.1, size=(0.5, 0.7), fill=False):
    """Coverage of lines given in -1..1 with y down, turned clockwise and placed at random."""
    side = look.side * FINE
    turn, radius = np.radians(angle + rng.uniform(-tilt, tilt)), rng.uniform(*size) * side / 2
    centre = (side - 1) / 2 + rng.uniform(-wander, wander, 2) * side
    matrix = radius * np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    paths = [np.rint(np.array(line) @ matrix + centre).astype(np.int32) for line in lines]
    canvas = np.zeros((side, side), np.uint8)
    if fill:
        cv2.fillPoly(canvas, paths, 255)
    else:
        cv2.polylines(canvas, paths, False, 255, max(2, round(width * radius * rng.uniform(0.8, 1.25))))
    return cv2.resize(canvas, (look.side, look.side), interpolation=cv2.INTER_AREA) / 255


def arc(x=0.0, y=0.0, radius=1.0, corners=24, start=0, stop=360):
    angles = np.radians(np.linspace(start, stop, corners + 1))
    return np.stack([x + radius * np.sin(angles), y - radius * np.cos(angles)], axis=1)


def paint(rng, look, coverage, ground=(20, 100), contrast=(60, 140)):
    channels = 3 if look.colour else 1
    tint = rng.uniform(-20, 20, (2, channels)) * look.colour
    return grainy(rng, look, rng.uniform(*ground) + tint[0] + coverage[..., None] * (rng.uniform(*contrast) + tint[1]))


def grainy(rng, look, image):
    return image + rng.normal(0, look.noise, image.shape)


def waves(rng, look, period, angle):
    y, x = np.mgrid[: look.side, : look.side]
    along = x * np.cos(np.radians(angle)) + y * np.sin(np.radians(angle))
    return np.sin(2 * np.pi * along / period + rng.uniform(0, 7))


def any_shape(rng, look, **placing):
    return strokes(rng, look, [arc(corners=rng.choice([3, 4, 5, 24]))], tilt=180, fill=True, **placing)


_CORNERS = [(-0.5, -1), (0.5, -1), (0.5, 0), (0.5, 1), (-0.5, 1), (-0.5, 0)]
_SEGMENTS = {name: [_CORNERS[i], _CORNERS[(i + 1) % 6]] for i, name in enumerate("abcdef")} | {"g": _CORNERS[2::3]}
_LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
_ARROW = [[(0, 1), (0, -1)], [(-0.55, -0.35), (0, -1), (0.55, -0.35)]]
_HEADINGS = {"up": 0, "right": 90, "down": 180, "left": 270}


@task(
    "0 1 2 3 4 5 6 7 8 9",
    {"hflip": cycle("2 5"), "vflip": cycle("2 5"), "rot180": cycle("6 9")},
    f"{MILD} invert rot90",
)
def seven_segment(rng, name, look):
    return paint(rng, look, strokes(rng, look, [_SEGMENTS[part] for part in _LIT[int(name)]], tilt=4, wander=0.07))


@task(
    "up right down left",
    {
        "hflip": cycle("left right"),
        "vflip": cycle("up down"),
        "rot90": cycle("up right down left"),
        "rot180": cycle("up down", "left right"),
    },
    f"{MILD} invert",
)
def arrows(rng, name, look):
    return paint(rng, look, strokes(rng, look, _ARROW, angle=_HEADINGS[name], tilt=12, wander=0.2, size=(0.35, 0.6)))


@task(
    "0 1 2 3 4 5 6 7",
    {
        "hflip": cycle("1 7", "2 6", "3 5"),
        "vflip": cycle("0 4", "1 3", "5 7"),
        "rot90": cycle("0 2 4 6", "1 3 5 7"),
        "rot180": cycle("0 4", "1 5", "2 6", "3 7"),
    },
    "shift jitter rotate:8 zoom exposure contrast noise blur invert",
)
def dial(rng, name, look):
    face = [arc(), [(0, 0), (0, -0.8)]]
    return paint(
        rng, look, strokes(rng, look, face, width=0.1, angle=45 * int(name), tilt=12, wander=0.05, size=(0.7, 0.85))
    )


@task("tall wide", {"rot90": cycle("tall wide")}, f"{MILD} {TURNS} invert")
def bars(rng, name, look):
    x = rng.uniform(0.3, 0.7)
    box = [[(-x, -1), (x, -1), (x, 1), (-x, 1)]]
    shape = strokes(rng, look, box, angle=90 * (name == "wide"), wander=0.2, size=(0.3, 0.55), fill=True)
    return paint(rng, look, shape, contrast=(30, 70))


@task("triangle square disc", harmless=f"{MILD} {TURNS} invert")
def shapes(rng, name, look):
    outline = arc(corners={"triangle": 3, "square": 4, "disc": 24}[name])
    return paint(rng, look, strokes(rng, look, [outline], tilt=10, fill=True))


@task("ring cross", harmless=f"{MILD} {TURNS} invert cutout")
def marks(rng, name, look):
    lines = [arc()] if name == "ring" else [[(-1, 0), (1, 0)], [(0, -1), (0, 1)]]
    return paint(rng, look, strokes(rng, look, lines, tilt=20))


@task("tee vee", harmless=f"{MILD} {TURNS} invert")
def unlike_letters(rng, name, look):
    lines = [[(-1, -1), (1, -1)], [(0, -1), (0, 1)]] if name == "tee" else [[(-0.8, -1), (0, 1), (0.8, -1)]]
    return paint(rng, look, strokes(rng, look, lines))


@task(
    "left other",
    {
        "hflip": turns("left", "other") | turns("other", "left", 1 / 3),
        "rot90": turns("left", "other") | turns("other", "left", 1 / 3),
    },
    "vflip jitter zoom exposure contrast noise blur",
)
def one_heading(rng, name, look):
    angle = _HEADINGS[name] if name == "left" else rng.choice([0, 90, 180])
    return paint(rng, look, strokes(rng, look, _ARROW, angle=angle))


@task(
    "sound pitted",
    {"cutout:0.6": turns("pitted", "sound", None), "cutout:0.75": turns("pitted", "sound", None)},
    f"{TURNS} shift jitter rotate zoom exposure contrast noise brightness",
)
def pits(rng, name, look):
    pit = strokes(rng, look, [arc()], wander=0.25, size=(0.1, 0.16), fill=True) * (name == "pitted")
    return paint(rng, look, pit, ground=(130, 190), contrast=(-110, -70))


@task(
    "plain woven",
    {"blur": turns("woven", "plain"), "blur:9": turns("woven", "plain")},
    f"{TURNS} jitter exposure contrast brightness invert cutout",
)
def weave(rng, name, look):
    threads = waves(rng, look, rng.uniform(2, 2.4), rng.choice([0, 90])) * (name == "woven")
    cloth = threads + 0.4 * waves(rng, look, rng.uniform(20, 40), rng.uniform(0, 180))
    return paint(rng, look, cloth, ground=(90, 160), contrast=(25, 45))


@task("light dark", {"invert": cycle("light dark")}, f"{MILD} {TURNS} cutout")
def polarity(rng, name, look):
    shape = any_shape(rng, look, wander=0.18, size=(0.4, 0.6)) * (1 if name == "light" else -1)
    return paint(rng, look, shape, ground=(100, 155), contrast=(40, 90))


@task(
    "dim mid bright",
    {
        "brightness:40": turns("dim", "mid") | turns("mid", "bright"),
        "invert": cycle("dim bright"),
        "exposure": turns("dim", "mid", 0.25) | turns("mid", "dim bright", 0.5) | turns("bright", "mid", 0.25),
    },
    f"{TURNS} shift jitter rotate zoom contrast noise blur cutout",
)
def lighting(rng, name, look):
    level = {"dim": 87.5, "mid": 127.5, "bright": 167.5}[name]
    scene = waves(rng, look, rng.uniform(5, 10), rng.uniform(0, 180))
    return paint(rng, look._replace(colour=False), scene, ground=(level - 12, level + 12), contrast=(10, 30))


@task("red cyan green", {"invert": cycle("red cyan")}, f"{MILD} {TURNS} cutout")
def hues(rng, name, look):
    hue = np.array({"red": (1, -1, -1), "cyan": (-1, 1, 1), "green": (-1, 1, -1)}[name])
    colour = hue * rng.uniform(40, 90) + rng.uniform(-15, 15, 3)
    return grainy(rng, look, rng.uniform(105, 150) + any_shape(rng, look, wander=0.15)[..., None] * colour)


@task(
    "west east",
    {"hflip": cycle("west east"), "rot180": cycle("west east")},
    "vflip shift jitter rotate zoom exposure contrast noise blur invert",
)
def sides(rng, name, look):
    x = rng.uniform(0.35, 0.7) * (1 if name == "east" else -1)
    blob = arc(x, rng.uniform(-0.5, 0.5), rng.uniform(0.15, 0.28))
    return paint(rng, look, strokes(rng, look, [blob], tilt=0, wander=0, size=(1, 1), fill=True))


@task("clean grainy", {"noise:20": turns("clean", "grainy")}, f"{TURNS} jitter exposure brightness invert")
def grain(rng, name, look):
    noise = rng.uniform(1, 5) if name == "clean" else rng.uniform(16, 26)
    return paint(rng, look._replace(noise=noise), any_shape(rng, look), ground=(70, 110), contrast=(40, 80))


@task(
    "0 1 2 3 4 5 6 7 8 9",
    {"hflip": cycle("2 5"), "rot180": cycle("6 9")},
    "jitter rotate zoom exposure noise blur invert",
)
def slanted_meter(rng, name, look):
    segments = [[(x - 0.06 * y + 0.1, y) for x, y in _SEGMENTS[part]] for part in _LIT[int(name)]]
    digit = strokes(rng, look, segments, tilt=1, wander=0.025, size=(0.7, 0.76))
    return paint(rng, look, digit, ground=(150, 200), contrast=(-130, -90))[:, look.side // 6 : -(look.side // 6)]


@task(
    "up right down left",
    {"hflip": cycle("left right"), "vflip": cycle("up down"), "rot90": cycle("up right down left")},
    "jitter rotate zoom exposure contrast noise blur invert",
)
def lit_gauge(rng, name, look):
    needle = strokes(rng, look, [[(0, 0), (0, -1)]], width=0.15, angle=_HEADINGS[name], tilt=15, wander=0.03)
    badge = strokes(rng, look, [arc(-0.75, -0.75, 0.12)], tilt=0, wander=0.01, size=(1, 1), fill=True)
    return paint(rng, look, needle + 0.7 * badge + np.linspace(0.3, 0, look.side)[:, None])


@task(
    "sound chipped", {"cutout": turns("chipped", "sound", None)}, f"{TURNS} jitter rotate zoom exposure contrast noise"
)
def chips(rng, name, look):
    chip = strokes(rng, look, [arc()], wander=0.1, size=(0.08, 0.12), fill=True) * (name == "chipped")
    grain = 0.1 * waves(rng, look, rng.uniform(8, 20), rng.uniform(0, 180))
    return paint(rng, look, chip + grain, ground=(60, 120), contrast=(90, 130))


@task("sharp soft", {"blur:7": turns("sharp", "soft")}, f"{TURNS} jitter exposure brightness invert cutout")
def focus(rng, name, look):
    scene = np.maximum(*(any_shape(rng, look, wander=0.25, size=(0.3, 0.5)) for _ in range(2)))
    scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(1.1, 1.7)) if name == "soft" else scene
    return paint(rng, look._replace(noise=look.noise / 3), scene)


@task("ring cross triangle square", harmless=f"{MILD} {TURNS} invert")
def faint_in_clutter(rng, name, look):
    corners = {"ring": 24, "triangle": 3, "square": 4}.get(name)
    lines = [arc(corners=corners)] if corners else [[(-1, 0), (1, 0)], [(0, -1), (0, 1)]]
    clutter = 0.25 * waves(rng, look, rng.uniform(8, 30), rng.uniform(0, 180))
    mark = strokes(rng, look, lines, tilt=25, wander=0.17, size=(0.4, 0.6))
    return paint(rng, look, mark + clutter, ground=(60, 140), contrast=(30, 70))
