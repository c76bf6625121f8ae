"""Does the recommended policy win a real fine-tune, is it stable, and how much faster is choosing it than trying?

usage: python benchmarks/finetune.py SET... [--accuracy] [--stability] [--seeds N]

Each SET holds train/ and test/, with a folder for each class. Needs torch, torchvision and timm.
By default it times `cvlesson augment` against a few steps of a fine-tune, projected to the whole schedule.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import mean

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

NETWORK = "resnet18.a1_in1k"
HELD_SIDE, INPUT_SIDE = 128, 96  # images are augmented at the first size, and enter the network at the second
STEPS, TIMED_STEPS, BATCH_SIZE = 400, 10, 32
TRIVIAL_AUGMENT = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)


def unchanged(image, label):
    return image, label


def trivial_augment(image, label):
    return TRIVIAL_AUGMENT(image), label


class Photos(torch.utils.data.Dataset):
    """A folder of classes, held in memory."""

    to_input = v2.Compose(
        [
            v2.Resize((INPUT_SIDE, INPUT_SIDE)),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )

    def __init__(self, folder, classes):
        files = ImageFolder(folder, v2.Compose([v2.Resize((HELD_SIDE, HELD_SIDE)), v2.ToImage()]))
        self.rows = [(image, files.classes[label]) for image, label in files]
        self.classes, self.augment = classes, unchanged

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        image, name = self.augment(*self.rows[row])
        return self.to_input(image), self.classes.index(name)


def fine_tuned(train, augment, seed, steps):
    """The network after the first `steps` of the schedule, and the CPU seconds that those took."""
    torch.manual_seed(seed)
    train.augment = augment
    network = timm.create_model(NETWORK, pretrained=True, num_classes=len(train.classes))
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=2e-3, total_steps=STEPS, pct_start=0.2)
    loss = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
    epochs = repeat(DataLoader(train, BATCH_SIZE, shuffle=True, drop_last=len(train) > BATCH_SIZE))
    start = time.process_time()
    for images, labels in islice(chain.from_iterable(epochs), steps):
        loss(network(images.to(memory_format=torch.channels_last)), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return network.eval(), time.process_time() - start


@torch.no_grad()
def accuracy(network, test):
    hits = [network(images).argmax(1) == labels for images, labels in DataLoader(test, BATCH_SIZE)]
    return 100 * torch.cat(hits).float().mean().item()


def recommend(folder, seed, *options):
    """The tables of `cvlesson augment`, its exported `augment`, and the CPU seconds of the whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "policy.py")
        command = [sys.executable, "-m", "cvlesson", "augment", "--data", folder, "--seed", str(seed), *options]
        command += ["--export", "torchvision", "--save", code, "--format", "json"]
        before = os.times()
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        seconds = sum(os.times()[2:4]) - sum(before[2:4])
        return json.loads(printed)["tables"], runpy.run_path(str(code))["augment"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--accuracy", action="store_true", help="fine-tune in full: some 6 core-minutes a run")
    parser.add_argument("--stability", action="store_true", help="choose the policy at five seeds")
    parser.add_argument("--seeds", type=int, default=2, help="of each fine-tune")
    options = parser.parse_args()
    torch.set_num_threads(1)  # so that no CPU time goes to threads that wait

    for folder in options.sets:
        with tempfile.TemporaryDirectory() as empty_cache:  # as on a first run
            tables, policy, choosing = recommend(folder, 0, "--cache", empty_cache)
        classes = sorted({path.name for path in folder.glob("t*/*") if path.is_dir()})
        train = Photos(folder / "train", classes)
        judged = len({row["transform"] for row in tables["labels"]})
        once = fine_tuned(train, policy, 0, TIMED_STEPS)[1] * STEPS / TIMED_STEPS
        print(f"{folder.name}: {' '.join(row['transform'] for row in tables['policy'])}")
        print(
            f"  choosing took {choosing:.0f} CPU seconds; {judged} fine-tunes would take {judged * once:,.0f}", end=""
        )
        print(f", which is {judged * once / choosing:.0f} times as long", flush=True)
        if options.stability:
            runs = [tables, *(recommend(folder, seed)[0] for seed in range(1, 5))]
            left_out = Counter(" ".join(sorted(row["transform"] for row in run["left_out"])) for run in runs)
            for names, count in left_out.most_common():
                print(f"  left out at {count} of 5 seeds: {names or 'nothing'}", flush=True)
        if options.accuracy:
            test = Photos(folder / "test", classes)
            for name, augment in (("none", unchanged), ("TrivialAugment", trivial_augment), ("cvlesson", policy)):
                scores = [accuracy(fine_tuned(train, augment, seed, STEPS)[0], test) for seed in range(options.seeds)]
                print(f"  {name}: {mean(scores):.1f}% ({', '.join(f'{score:.1f}' for score in scores)})", flush=True)


if __name__ == "__main__":
    main()
