"""From a data set of images to one of features."""

from dataclasses import replace
from pathlib import Path

from svmtune.cli.options import FeatureName, Imaging, Searching
from svmtune.cli.terminal import progress_bar
from svmtune.files.data import image_sets
from svmtune.files.data.reading import Dataset, ReadOptions, read_training
from svmtune.runtime.memory import require_memory, spare_memory


def read_data(source: str, reading: ReadOptions, imaging: Imaging) -> Dataset:
    """An array is taken for images only if an option says so."""
    if imaging.no_mirror and imaging.augment is None:
        raise ValueError("--no-mirror needs --augment.")
    if imaging.augment is not None and not 0 <= imaging.augment < 1e9:
        raise ValueError(f"--augment is a number of copies of each image; got {imaging.augment:g}.")
    if imaging == Imaging() and not Path(source).is_dir():
        return read_training(source, reading)
    return image_sets.read_training(source, reading, gabor=imaging.features is FeatureName.gabor)


def with_features(data: Dataset, imaging: Imaging, options: Searching) -> Dataset:
    """Once for all folds, since an image's features depend on no other image."""
    encoding, copies = data.schema.images, imaging.augment or 0
    assert encoding
    n_new = round(copies * len(data.y))
    n_rows, row_bytes = len(data.y) + n_new, data.X[0].nbytes + 8 * encoding.n_features_out
    with_copies = f" ({len(data.y):,}, with {copies:g} copies of each)" * bool(n_new)
    require_memory(n_rows * row_bytes, spare_memory(), f"Holding {n_rows:,} images{with_copies}")
    notes = [data.description]
    with progress_bar() as show:
        if n_new:
            from svmtune.images.augmentation import augment  # It imports SciPy's image routines.

            show(f"making {n_new:,} copies", 0, 2)
            X, y, groups = augment(
                data.X,
                data.y,
                copies,
                mirror=not imaging.no_mirror,
                random_state=options.seed,
                n_jobs=options.n_jobs,
            )
            data = replace(data, X=X, y=y, groups=groups)
            notes.append(f"plus {n_new:,} altered copies, each in its original's fold")
        show(f"computing the features of {n_rows:,} images", 1, 2)
        features = encoding(data.X, options.n_jobs)
    notes.append("Gabor features" if encoding.bank else "pixels as features")
    return replace(data, X=features, description=", ".join(notes))
