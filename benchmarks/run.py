"""Times cvlesson beside its peers, checks that their answers agree, and prints the tables of docs/performance.md.

usage: python benchmarks/run.py FASHION_MNIST_FOLDER PHOTOS_FOLDER [--only PART...] [--inputs FOLDER]

PHOTOS_FOLDER has a folder per class, and a few thousand JPEG photos. With --inputs, the JPEG files that are made from
them are kept for the next run; `--only inputs` makes them and times nothing.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import peers
from PIL import Image
from timing import agree, call, cvlesson, heading, processes, ratio, row, seconds

import cvlesson as api
from cvlesson.ops.augmentation import Augmentation
from cvlesson.ops.parsing import parse_call
from cvlesson.utils.arrays import Size
from cvlesson.utils.parallel import single_threaded_libraries

HERE = Path(__file__).parent
PLAIN_LESSON = ([HERE.parent / "tests/plain_lesson.py"], {})
COMMANDS = ("generate", "show 0", "normalize", "sweep", "augment", "report")
JPEG_FILES = ((10_000, (32, 32)), (200, (4000, 3000)))
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"


def lesson(options, scratch):
    plain, *runs = processes(PLAIN_LESSON, *map(cvlesson, COMMANDS), runs=9)
    (ours,) = processes(cvlesson("normalize --format json"), runs=1)
    for found, scores in zip(ours.tables["accuracy"], json.loads(plain.output)["accuracy"].values(), strict=True):
        agree(found["repr"], f"{found['threshold']:.4f}" == scores["threshold"])
    heading("The lesson", "Command", "Time", f"Against plain loops ({seconds(plain.seconds)})")
    for command, run in zip(COMMANDS, runs, strict=True):
        row(f"`{command}`", seconds(run.seconds), ratio(plain.seconds / run.seconds, 1))
    (many,) = processes(cvlesson("report --repeats 1000"), runs=2)
    row("`report --repeats 1000`", seconds(many.seconds), ratio(1000 * plain.seconds / many.seconds, 50))


def peer(name, representation, path):
    environment = {"OMP_NUM_THREADS": str(os.cpu_count())} if name != "grid" else {}
    if name == "faiss" and "avx512f" in Path("/proc/cpuinfo").read_text():
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"  # its own OpenBLAS is too old to know newer processors
    return [HERE / "peers.py", name, representation, path], environment


def nearest(options, scratch):
    rng, noise = np.random.default_rng(0), scratch / "noise.npz"
    images, labels = rng.integers(0, 256, (70_000, 28, 28), np.uint8), rng.integers(0, 10, 70_000)
    np.savez(noise, x_train=images[:60_000], y_train=labels[:60_000], x_test=images[60_000:], y_test=labels[60_000:])
    names = ("blocked", "faiss", "sklearn")
    heading(
        "Nearest neighbour, 60,000 × 10,000", "Data", "cvlesson", "Blocked product", "FAISS", "scikit-learn", "Ratio"
    )
    cases = [("Fashion-MNIST", text, options.fashion, 2) for text in ("raw", "norm")] + [("Noise", "raw", noise, 0.9)]
    for title, text, path, target in cases:
        command = cvlesson(f"normalize --repr {text} --probe nearest --group-by none --format json --data", path)
        ours, *others = processes(command, *(peer(name, text, path) for name in names), runs=2)
        agree(title, all(abs(float(run.output) - ours.tables["accuracy"][0]["nearest"]) < 3e-4 for run in others))
        cells = [f"{seconds(run.seconds)}, {run.megabytes:.0f} MB" for run in (ours, *others)]
        row(f"{title}, `{text}`", *cells, ratio(min(others).seconds / ours.seconds, target))
    grid = "norm,pca:" + "/".join(map(str, peers.COMPONENTS))
    command = cvlesson(f"sweep --repr {grid} --probe nearest --group-by none --format json --data", options.fashion)
    ours, theirs = processes(command, peer("grid", "norm", options.fashion), runs=1)
    agree("the sweep", abs(float(theirs.output) - ours.tables["result"][0]["test"]) < 0.005)
    row(
        "Sweep of nine PCA sizes",
        seconds(ours.seconds),
        "",
        "",
        f"{seconds(theirs.seconds)} (`GridSearchCV`)",
        ratio(theirs.seconds / ours.seconds, 5),
    )


def photos(options, count, size):
    """The photos at a size, with the grain of a camera."""
    paths = sorted(path for path in options.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    grain = np.random.default_rng(0).integers(0, 9, (*size[::-1], 3), np.uint8)
    for number in range(count):
        image = cv2.resize(cv2.imread(str(paths[number * 7 % len(paths)])), size, interpolation=cv2.INTER_CUBIC)
        yield cv2.add(image, grain)


def operations(options, scratch):
    import operations

    operations.run(peers.read(options.fashion)[0][..., None], np.array(list(photos(options, 500, (224, 224)))))


def thumbnails(folder):
    """Every file checked, hashed, and then read at 32 pixels, as for `--repr raw`."""
    images = api.load(folder, group_by="none", model="none", cache="none").dataset.images
    with single_threaded_libraries():
        return (images.resized(images.default_size) if images.default_size else images).pixels()


def written(folder, images, quality):
    """A folder of the (name, image) pairs, unless an earlier run has finished it."""
    if not folder.exists():
        unfinished = folder.with_suffix(".part")
        for name, image in images:
            (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(unfinished / name), image, [cv2.IMWRITE_JPEG_QUALITY, quality])
        unfinished.rename(folder)
    return folder


def resized_files(options, count, size):
    images = ((f"{number % 2}/{number:05}.jpg", image) for number, image in enumerate(photos(options, count, size)))
    return written(options.inputs / f"jpeg-{count}", images, 90)


def cropped_files(options, count):
    """Distinct crops of the photos, since copies would be computed once."""
    paths, rng = sorted(options.photos.glob("*/*.[jJ][pP]*[gG]")), np.random.default_rng(0)
    sources = min(count, len(paths))

    def crops():
        for number in range(sources):
            path = paths[number * len(paths) // sources]
            image = cv2.imread(str(path))
            for copy in range(number, count, sources):
                height, width = (np.array(image.shape[:2]) * rng.uniform(0.4, 0.7, 2)).astype(int)
                top, left = rng.integers(0, np.array(image.shape[:2]) - (height, width))
                yield f"{path.parent.name}/{rng.integers(2**48):012x}{copy}.jpg", image[top:, left:][:height, :width]

    return written(options.inputs / f"photos-{count}", crops(), 95)


def inputs(options, scratch):
    for count, size in JPEG_FILES:
        resized_files(options, count, size)
    for count in options.counts:
        cropped_files(options, count)


def loading(options, scratch):
    heading("Loading JPEG files", "Files", "cvlesson", "Pillow loop", "Ratio")
    for count, size in JPEG_FILES:
        folder = resized_files(options, count, size)

        def with_pillow(folder=folder, size=size):
            images = (Image.open(path).convert("RGB") for path in sorted(folder.glob("*/*.jpg")))
            return np.array(
                [image if size == (32, 32) else image.resize((32, 24), Image.Resampling.BOX) for image in images]
            )

        ours, pixels = call(lambda folder=folder: thumbnails(folder))
        theirs, images = call(with_pillow, 3 if count > 200 else 1)
        agree("pixels", np.abs(pixels - images.astype(float)).mean() < 1)
        row(f"{count:,} of {size[0]}×{size[1]}", seconds(ours), seconds(theirs), ratio(theirs / ours, 2))


def cost(run):
    return f"{seconds(run.seconds)}, {run.megabytes:,.0f} MB"


def defaults(options, scratch):
    heading("Default options", "Command", "The photos, empty cache", "The photos again", "Fashion-MNIST")
    for command in ("show", "normalize", "sweep", "augment", "report"):
        lines = [cvlesson(command, "--data", path, "--cache", scratch / command) for path in (options.photos,) * 2]
        lines.append(cvlesson(command, "--data", options.fashion, "--cache", "none"))
        row(f"`{command}`", *map(cost, processes(*lines, runs=1)))


def many_photos(options, scratch):
    heading("Many photos", "Photos", f"`show --model {options.model}`, empty cache")
    for count in options.counts:
        folder = cropped_files(options, count)
        line = cvlesson("show --data", folder, "--model", options.model, "--cache", scratch / f"cache-{count}")
        row(f"{count:,}", *map(cost, processes(line, runs=1)))


def python_api(options, scratch):
    images, labels = (part[:4096] for part in peers.read(options.fashion)[:2])
    data = api.load(images, labels, group_by="none")
    recipe = api.search(data, "blur:3,norm,whiten:32", "nearest").recipe
    # Built here, since `augment` may recommend other transforms, or none.
    both = tuple(Augmentation(parse_call("transform", text), probability=1.0) for text in ("jitter", "hflip"))
    policy = api.Policy(both, tuple(map(str, range(10))), Size(28, 28), data.dataset.images.value_range)
    heading("Python API, on 28×28 images", "Call", "One image", "A batch of 256")
    for name, work in (
        (f"`Recipe.transform`, `{recipe}`", lambda n: recipe.transform(images[:n])),
        (f"`Policy.apply`, `{policy}`", lambda n: policy.apply(images[:n], labels[:n], seed=3)),
    ):
        row(name, *(seconds(call(lambda n=n, work=work: work(n), 200)[0]) for n in (1, 256)))


def scale(options, scratch):
    train, train_labels, test, test_labels = peers.read(options.fashion)
    images, labels = np.concatenate([train, test])[..., None], np.concatenate([train_labels, test_labels])
    rng = np.random.default_rng(0)
    for times in (1, 10):
        # Blends of two images of a class, so that the larger set is not made of copies.
        order = np.argsort(labels, kind="stable").reshape(10, -1)
        blends = [sum(images[rng.permuted(order, axis=1).ravel()] // 2 for _ in range(2)) for _ in range(times)]
        np.savez(scratch / f"{times}.npz", images=np.concatenate(blends), labels=np.tile(labels[order.ravel()], times))
    processes(
        cvlesson(
            "sweep --repr blur:3,norm,pca:32 --probe mean --group-by none --save",
            scratch / "recipe.npz",
            "--data",
            scratch / "1.npz",
        ),
        runs=1,
    )
    heading("Scale", "Command", "70,000 images", "700,000 images")
    for command in (
        "show",
        "normalize --repr norm --probe mean --group-by none",
        "normalize --repr raw --probe nearest --group-by none",
    ):
        runs = processes(*(cvlesson(command, "--data", scratch / f"{n}.npz") for n in (1, 10)), runs=1)
        row(f"`{command}`", *map(cost, runs))
    out = ("--force", "--out", scratch / "out.npz")
    for title, lines in {
        "normalize --recipe --out": [
            cvlesson("normalize --recipe", scratch / "recipe.npz", *out, "--data", scratch / f"{n}.npz")
            for n in (1, 10)
        ],
        "generate --out": [cvlesson(f"generate --count {count}", *out) for count in (70_000, 700_000)],
    }.items():
        row(f"`{title}`", *map(cost, processes(*lines, runs=1)))


PARTS = {
    part.__name__: part
    for part in (inputs, lesson, nearest, operations, loading, defaults, python_api, many_photos, scale)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--counts", nargs="+", type=int, default=[2000, 20_000], help="of many_photos")
    parser.add_argument("--model", default="auto", help="for many_photos")
    parser.add_argument("--inputs", type=Path, help="where to keep the JPEG files that are made")
    given = parser.parse_args()
    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which may hold BLAS to an old kernel", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CVLESSON_CACHE"] = str(Path(folder, "cache"))  # not the user's, which may hold the answers
        given.inputs = given.inputs or Path(folder)
        for name in given.only:
            PARTS[name](given, Path(folder))
