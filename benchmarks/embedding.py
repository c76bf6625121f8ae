"""From image files to features: cvlesson against the same networks in timm, behind a tuned DataLoader.

usage: python benchmarks/embedding.py FOLDER [--count 256] [--runs 2]

FOLDER holds JPEG photos at any depth, such as TrashNet's. It needs the timm extra. Both sides get all the cores that
this process may use, start from the paths with their network loaded, and cache nothing.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from timing import agree, heading, ratio, row
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from cvlesson.api.loading import working
from cvlesson.features.extractor import FeatureCache, extract
from cvlesson.features.network.model import load_model
from cvlesson.readers.load import load_files
from cvlesson.utils.parallel import jobs

SIDE = 112
TUNING_IMAGES = 64


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, model):
        self.paths = paths
        steps = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(model.mean, model.std)]
        self.transform = v2.Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as image:
            image.draft("RGB", (SIDE, SIDE))  # a reduced decode, as cvlesson's is
            return self.transform(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BOX))


def peer(model):
    """timm's network, giving the features that cvlesson takes of it."""
    if model.name.startswith("mobilenet"):
        network = timm.create_model(model.timm_name, pretrained=True).eval().to(memory_format=torch.channels_last)
        return lambda batch: network.forward_features(batch.to(memory_format=torch.channels_last)).mean((2, 3))
    network = timm.create_model(model.timm_name, pretrained=True, img_size=SIDE).eval()

    def features(batch):
        tokens, (patches,) = network.forward_intermediates(batch, [-2], norm=True)
        return torch.cat([tokens[:, 0], patches.mean((2, 3))], dim=1)

    return features


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare(name, paths, runs):
    model, cores = load_model(name), jobs()
    network = peer(model)

    def theirs(paths, workers, threads, batch_size):
        torch.set_num_threads(threads)
        with torch.inference_mode():
            loader = DataLoader(Photos(paths, model), batch_size, num_workers=workers)
            return torch.cat([network(batch) for batch in loader]).numpy()

    def ours(paths, folder=None):
        """The time to read and check the files, and then to decode and embed them."""
        with working(FeatureCache(folder), None, None):
            checking, images = timed(lambda: load_files(paths))
            return checking, *timed(lambda: extract(model.best, images))

    ours(paths[:8])
    theirs(paths[:8], 0, cores, 8)
    layouts = {(0, cores), (1, cores), (max(1, cores // 4), max(1, cores - max(1, cores // 4))), (cores, cores)}
    settings = [(*layout, batch_size) for layout in sorted(layouts) for batch_size in (8, 32)]
    some = paths[: TUNING_IMAGES * (8 if name.startswith("mobilenet") else 1)]
    tuned = min(settings, key=lambda setting: timed(lambda: theirs(some, *setting))[0])

    results = [(ours(paths), timed(lambda: theirs(paths, *tuned))) for _ in range(runs)]
    checking, embedding, features = min((own for own, _ in results), key=lambda own: own[0] + own[1])
    peer_time, expected = min((other for _, other in results), key=lambda other: other[0])
    cosine = np.mean(
        np.vecdot(features, expected) / np.linalg.norm(features, axis=1) / np.linalg.norm(expected, axis=1)
    )
    agree(f"{name}'s features have a mean cosine of {cosine:.3f} to timm's", cosine > 0.97)
    with tempfile.TemporaryDirectory() as folder:
        ours(paths, Path(folder))
        cached = ours(paths, Path(folder))[1]

    def each(seconds):
        return f"{1000 * seconds / len(paths):.2f} ms"

    speeds = ratio(peer_time / embedding, 2), ratio(peer_time / (checking + embedding), 2)
    setting = "{} workers, {} threads, batches of {}".format(*tuned)
    row(name, each(checking), each(embedding), each(cached), each(peer_time), *speeds, f"{cosine:.3f}", setting)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=256, help="photos for DINOv2; MobileNet gets four times as many")
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    found = (Path(top, name) for top, _, names in os.walk(options.folder, followlinks=True) for name in names)
    paths = sorted(path for path in found if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise SystemExit(f"{options.folder} holds no JPEG files")
    columns = ("Check", "Decode and embed", "From the cache", "timm", "Speed-up", "With the check", "Cosine", "Loader")
    heading(f"Wall time an image, on {jobs()} cores", "Network", *columns)
    for name, count in (("dinov2-small", options.count), ("mobilenetv3-large", 4 * options.count)):
        compare(name, paths[:: max(1, len(paths) // count)][:count], options.runs)


if __name__ == "__main__":
    main()
