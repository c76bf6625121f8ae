"""What one would write without cvlesson, each run as a process that prints its test accuracy.

usage: python peers.py blocked|faiss|sklearn|grid raw|norm DATA
"""

import gzip
import sys
from pathlib import Path

import numpy as np

COMPONENTS = [16, 24, 32, 48, 64, 96, 128, 192, 256]


def read(path):
    """Training images and labels, then test images and labels, from an NPZ file or a folder of gzipped IDX."""
    if path.is_file():
        with np.load(path) as stored:
            return [stored[key] for key in ("x_train", "y_train", "x_test", "y_test")]
    found = []
    for part in ("train", "t10k"):
        images, labels = (gzip.decompress(next(path.glob(f"{part}-{kind}*")).read_bytes()) for kind in ("im", "la"))
        found += [
            np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28),
            np.frombuffer(labels, np.uint8, offset=8),
        ]
    return found


def prepared(images, representation):
    rows = images.reshape(len(images), -1).astype(np.float32)
    if representation == "norm":
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])[:, None]
    return rows


def blocked(store, labels, queries):
    halves, found = np.einsum("ij,ij->i", store, store) / 2, []
    scores = np.empty((1000, len(store)), np.float32)
    for block in np.split(queries, range(1000, len(queries), 1000)):
        own = np.matmul(block, store.T, out=scores[: len(block)])
        own -= halves
        found.append(own.argmax(axis=1))
    return labels[np.concatenate(found)]


def faiss(store, labels, queries):
    import faiss

    return labels[faiss.knn(queries, store, 1)[1][:, 0]]


def sklearn(store, labels, queries):
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(1, algorithm="brute").fit(store, labels).predict(queries)


def grid(store, labels, queries):
    from sklearn.decomposition import PCA
    from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(PCA(svd_solver="covariance_eigh"), KNeighborsClassifier(1, algorithm="brute"))
    one_fifth = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    return (
        GridSearchCV(model, {"pca__n_components": COMPONENTS}, cv=one_fifth, n_jobs=2)
        .fit(store, labels)
        .predict(queries)
    )


if __name__ == "__main__":
    peer, representation, path = sys.argv[1:]
    train, train_labels, test, test_labels = read(Path(path))
    answers = globals()[peer](prepared(train, representation), train_labels, prepared(test, representation))
    print((answers == test_labels).mean())
