import random
import re

import pandas as pd
import pytest

import road_graphs
from road_graphs import IngestOptions, RsgError
from tests.helpers import agents_of

CLEAN = """sequence,frame,track,label,timestamp,x_m
007,0,NA,car,0.0,1.5
007,10,NA,car,0.1,-2.25
007,10,01,,0.1,3
007,20,NA,car,0.2,4.125
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


def read(tmp_path, text, **options):
    (path := tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return road_graphs.ingest("table", path, options=IngestOptions(**options))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", " , "),
        " Sequence ,FRAME,Track,Label,TimeStamp,X m\n" + "".join(ROWS),
        HEADER + "\n,,,,,\n" + "   \n".join(ROWS) + "\n\n",
        "Tracks of 3 May\n\n" + CLEAN,
        "Tracks of 3 May,,,,,\n,,,,,\n" + CLEAN,
        HEADER + "".join(reversed(ROWS)),
        CLEAN + ROWS[0],
        CLEAN.replace("car,0.2", "Car,0.2"),
        "," + HEADER + "".join(f"{index},{row}" for index, row in enumerate(ROWS)),
        CLEAN.replace(",0.0,", ",2024-05-03T10:00:00Z,").replace(",0.", ",2024-05-03T10:00:00."),
    ],
    ids=lambda text: str(len(text)),
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, text):
    tracks = read(tmp_path, text)
    rows = agents_of(tracks)[["sequence", "frame", "track", "label", "x_m"]].fillna({"label": ""}).to_numpy().tolist()
    assert rows == [
        ["007", 0, "NA", "car", 1.5],
        ["007", 10, "01", "", 3],
        ["007", 10, "NA", "car", -2.25],
        ["007", 20, "NA", "car", 4.125],
    ]
    assert (tracks.manifest.content.frame_rate_hz, tracks.manifest.content.frame_unit) == (10, 10)


def test_frames_numbered_in_tens_are_not_gaps(tmp_path):
    (graph,) = road_graphs.load_graphs(road_graphs.build_graphs("table", read(tmp_path, CLEAN)), "train")
    assert graph.y.tolist() == [-1, 0, -1, -1, 0, -1, 0]
    assert (graph.edge_type == 3).sum() == 4


def test_parquet_with_other_names_and_a_frame_rate(tmp_path, rsg):
    table = pd.DataFrame({"Log": [1, 1], "frame": [0, 1], "ID": [5, 5], "a/b": [1.0, 2], "note": "x"}, index=[7, 3])
    table.to_parquet(tmp_path / "log.parquet")
    printed = rsg(
        *(
            "build-graphs",
            "--dataset",
            "table",
            "--source",
            tmp_path / "log.parquet",
            "--columns",
            "sequence=log,track=ID",
        ),
        *("--fps", 20, "--window", 2, "--format", "hdf5", "--out", tmp_path / "graphs"),
    ).out
    assert re.search("note +left out: text", printed)
    dataset = road_graphs.load_graphs(tmp_path / "graphs", "train")
    assert dataset.feature_names == ["a/b", "is_scene", "is_agent"]
    assert dataset[0].x[:, 0].tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("track", "who"), "no column track.*--columns"),
        (CLEAN.replace("4.125", "inf"), "row 5.*x_m is 'inf'"),
        (CLEAN.replace("4.125", "4 m"), "row 5.*without units"),
        (CLEAN.replace("4.125", '"4,125"'), "row 5.*comma"),
        (CLEAN.replace("4.125", "4,125"), "row 5.*more cells than the header"),
        (CLEAN.replace(",20,", ",20.5,"), "row 5.*whole numbers"),
        (CLEAN.replace(",01,", ",,"), "row 4.*track is empty"),
        (CLEAN.replace(",01,", ",NA,"), "frame 10.*two different rows"),
        (CLEAN.replace("0.2,", "0.05,"), "frame 20.*no later"),
        (CLEAN.replace("timestamp", "time_s").replace("0.1,", "100000,").replace("0.2,", "200000,"), "unit"),
        (CLEAN.replace("timestamp", "q"), "--fps"),
        (CLEAN.replace("label", "X_M"), "several columns named x_m"),
        (CLEAN.replace("label", "split").replace("car,0.2", "test,0.2").replace("car", "train"), "two splits"),
        (HEADER, "no rows"),
        ("", "no column"),
        (CLEAN.replace("car", "café").encode("latin-1"), "UTF-8"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_an_ambiguous_or_bad_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(RsgError, match=f"log.csv.*{message}"):
        read(tmp_path, text)


def test_damaged_bytes_never_crash_the_reader(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(80):
        content = bytearray(CLEAN.encode())
        content[rng.randrange(len(content))] = rng.choice(b'09-e",;:\n \x00\xff')
        try:
            road_graphs.build_graphs("table", read(tmp_path, bytes(content)), window=1)
        except RsgError as error:
            assert "log.csv" in str(error)
            refused += 1
    assert 20 < refused < 80
