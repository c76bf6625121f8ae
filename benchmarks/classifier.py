"""`sweep` and `predict` beside the script that an expert would write: timm's DINOv2-small and a logistic regression.

usage: python benchmarks/classifier.py FOLDER... [--predict PHOTOS]

Each FOLDER has train/ and test/, with a folder per class. PHOTOS is a folder of photos at any depth, which the first
FOLDER's classifier labels. Both sides are whole processes on all cores, with their weights fetched and nothing cached.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from timing import agree, cvlesson, heading, processes, ratio, row, seconds


def embedded(paths):
    import timm
    import torch
    from PIL import Image

    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()
    prepare = timm.data.create_transform(224, interpolation="bicubic", crop_pct=1, crop_mode="squash")
    batches = (paths[start : start + 16] for start in range(0, len(paths), 16))
    with torch.inference_mode():
        inputs = (torch.stack([prepare(Image.open(path).convert("RGB")) for path in batch]) for batch in batches)
        return torch.cat(list(map(network, inputs))).numpy()


def files_in(path):
    return [path] if path.is_file() else sorted(each for each in path.rglob("*") if each.is_file())


def peer_score(folder):
    from sklearn.linear_model import LogisticRegression

    train, test = files_in(folder / "train"), files_in(folder / "test")
    features, labels = embedded(train + test), [path.parent.name for path in train + test]
    fitted = LogisticRegression(max_iter=500).fit(features[: len(train)], labels[: len(train)])
    return fitted.score(features[len(train) :], labels[len(train) :])


def sweeps(folders, scratch):
    heading("Sweep", "Set", "cvlesson", "The script", "Time", "Again", "The script's time", "Ratio")
    ratios = []
    for number, folder in enumerate(folders):
        command = cvlesson("sweep --metric accuracy --format json --data", folder, "--cache", scratch / str(number))
        ours, again, theirs = processes(command, command, ([__file__, "--score", folder], {}), runs=1)
        agree("the second run", ours.tables["result"] == again.tables["result"])
        ratios.append(theirs.seconds / ours.seconds)
        scores = (f"{100 * score:.1f}" for score in (ours.tables["result"][0]["test"], float(theirs.output)))
        row(folder.name, *scores, *(seconds(run.seconds) for run in (ours, again, theirs)), ratio(ratios[-1]))
    row("Geometric mean", *[""] * 5, ratio(statistics.geometric_mean(ratios), 2))


def predictions(folder, photos, scratch):
    recipe = scratch / "recipe.npz"
    processes(cvlesson("sweep --data", folder, "--cache", scratch / "0", "--save", recipe), runs=1)
    heading(f"Predict, by the classifier of {folder.name}", "Photos", "cvlesson", "timm", "Ratio")
    for data, runs in ((photos, 1), (files_in(photos)[0], 3)):
        command = cvlesson("predict --format json --cache none", recipe, "--data", data)
        ours, theirs = processes(command, ([__file__, "--embed", data], {}), runs=runs)
        agree("the count of photos", len(ours.tables["predictions"]) == int(theirs.output))
        row(
            theirs.output.strip(),
            seconds(ours.seconds),
            seconds(theirs.seconds),
            ratio(theirs.seconds / ours.seconds, 2),
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--score"]:
        print(peer_score(Path(sys.argv[2])))
    elif sys.argv[1:2] == ["--embed"]:
        print(len(embedded(files_in(Path(sys.argv[2])))))
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("folders", nargs="+", type=Path)
        parser.add_argument("--predict", type=Path)
        options = parser.parse_args()
        with tempfile.TemporaryDirectory() as scratch:
            sweeps(options.folders, Path(scratch))
            if options.predict:
                predictions(options.folders[0], options.predict, Path(scratch))
