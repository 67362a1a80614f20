"""Small cuts of the real data sets."""

import csv
import json
import shutil

from tests.builders import write_csv


def cut_vwp(real_data, folder, splits=("train",) * 7, more=()):
    """A labelled five-frame sequence, each of another film, per split, and the stories `more`."""
    source = real_data / "vwp"
    with (source / "vwp.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    labelled = json.loads((source / "appearances.json").read_text())["sequences"]
    short = {
        row["imdb_id"]: row
        for row in rows
        if not row["link5"] and row["char1"] != "{}" and row["story_id"] in labelled
    }
    chosen = [row | {"split": split} for row, split in zip(short.values(), splits, strict=False)]
    chosen += [row for row in rows if row["story_id"] in more]
    write_csv(folder / "vwp.csv", chosen)
    shutil.copy(source / "appearances.json", folder)
    for row in chosen:
        for image in source.glob(f"images/{row['story_id']}_img*.jpg"):
            shutil.copy(image, folder)
    return folder


def cut_vist(real_data, folder):
    """Nine albums, dealt out to the three official files."""
    sis = json.loads((real_data / "vist/sis/test.story-in-sequence.json").read_text())
    albums = [album["id"] for album in sis["albums"]]
    shutil.copytree(real_data / "vist/images", folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    for split, own in {"train": albums[:4], "val": albums[4:6], "test": albums[6:9]}.items():
        parts = [part for part in sis["annotations"] if part[0]["album_id"] in own]
        text = json.dumps(sis | {"annotations": parts})
        (folder / f"{split}.story-in-sequence.json").write_text(text)
    return folder
