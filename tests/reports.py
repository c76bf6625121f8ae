"""Reports made by hand, for the renderers."""

import numpy as np
from skimage import data

from cvlesson.render.blocks import Chart, Code, Gallery, Picture, Problem, Report, Section, Table, Text, Topic
from cvlesson.utils.errors import Note

RUN = {"command": "cvlesson report --data photos", "seed": 1, "split": "60/20/20", "fingerprint": "0123"}
LONG_NAME = "2019_field_trip/camera_two/IMG_20190412_101530_BURST007_COVER.jpg"


def report_of(*blocks, topics=(), notes=()):
    summary = [sentence for topic in topics for sentence in topic.sentences] or ["A sentence."]
    main = next((block.name for block in blocks if isinstance(block, Table)), "")
    commands = ["cvlesson report --data photos --save ready"]
    return Report("report", "A title", RUN, summary, [Section("Data", blocks)], notes, main, commands, topics)


def photos(count, label=LONG_NAME):
    source = data.astronaut()
    return [Picture(label, source[n % 250 :][:240, n % 190 :][:, :320]) for n in range(count)]


def with_every_block(text, rows=3):
    """`text` stands wherever a user's own words can."""
    problem = Problem(0.9, "leak", f"Images of {text} leak.", f"Move {text}.")
    wide = [
        {"id": LONG_NAME, "label": text, "delta": 0.01 * n, "low": -0.1, "high": 0.2, "verdict": "cannot-tell"}
        for n in range(rows)
    ]
    tiny = Picture(text, np.arange(144, dtype=np.uint8).reshape(12, 12, 1), caption=text)
    return report_of(
        Table("wide", "A wide table", wide, text),
        Table("narrow", "A narrow table", [{"class": "cat", "recall": 0.5}] * rows),
        Table("leaked", "Leaked images", wide, problem="leak"),
        Gallery("Leaked pairs", [(text, photos(2)), (text, photos(2, text))], text, problem="leak"),
        Gallery("Tiny images", [(text, [tiny, tiny])], exact=True),
        Chart("matrix", "Confusion matrix", "prediction", [text, "b"], [[5, 1], [0, 7]]),
        Chart("band", "Learning curve", "score", (), [(0.5, 0.4, 0.6), (0.7, 0.65, 0.75)], positions=[50, 200]),
        Chart("histogram", "Pixel values", "pixels", (), [1, 5, 0, 2], [2], positions=[0, 64, 128, 192, 256]),
        Text(f"About {text}."),
        Code("Code", f"def name():\n    return {text!r}\n"),
        topics=[Topic("", [f"Data of {text}."]), Topic("Problems", [problem]), Topic("Score", [f"Weakest: {text}."])],
        notes=[Note("warning", "odd", f"{text} is odd.")],
    )
