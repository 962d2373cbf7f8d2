"""Graph building as people usually write it: `json.load` or the devkit, and a loop that makes `Data` objects.

It shares no code with the package, so the tests also use it as an oracle.

    python -m eval.reference_graphs road|nuscenes|devkit-only SOURCE OUT.pt
"""

import json
import math
import sys
from pathlib import Path

NUSCENES_CLASSES = [
    ["vehicle.car"],
    ["vehicle.truck"],
    ["vehicle.bus.bendy", "vehicle.bus.rigid"],
    ["vehicle.trailer"],
    ["vehicle.construction"],
    [f"human.pedestrian.{kind}" for kind in ("adult", "child", "construction_worker", "police_officer")],
    ["vehicle.motorcycle"],
    ["vehicle.bicycle"],
]


def window_graph(frames, width):
    """`frames` holds, for each frame, a list of (track, label, features)."""
    import torch
    from torch_geometric.data import Data

    x, y, edges, before = [], [], [], {}
    for agents in frames:
        scene = len(x)
        now = {None: scene}
        x.append([0.0] * width + [1.0, 0.0])
        y.append(-1)
        for track, label, features in agents:
            now[track] = len(x)
            edges += [(scene, len(x), 1), (len(x), scene, 1)]
            x.append([*features, 0.0, 1.0])
            y.append(label)
        for track, node in now.items():
            if track in before:
                kind = 2 if track is None else 3
                edges += [(before[track], node, kind), (node, before[track], kind)]
        before = now
    edges += [(node, node, 0) for node in range(len(x))]
    table = torch.tensor(edges).t()
    return Data(x=torch.tensor(x), edge_index=table[:2].contiguous(), edge_type=table[2].clone(), y=torch.tensor(y))


def sequence_graphs(frames, first, last, width, window, stride, step):
    """`frames` maps each annotated frame's number to its agents."""
    spans = (range(start, start + window * step, step) for start in range(first, last + 1, stride))
    return [window_graph([frames[n] for n in span], width) for span in spans if all(n in frames for n in span)]


def road_graphs(path, window=4, stride=4, step=5):
    """Each video's graphs, by name."""
    with Path(path).open() as file:
        content = json.load(file)
    positions = {
        kind: {
            index: content[f"{kind}_labels"].index(name)
            for index, name in enumerate(content[f"all_{kind}_labels"])
            if name in content[f"{kind}_labels"]
        }
        for kind in ("agent", "action", "loc")
    }
    actions, locations = len(content["action_labels"]), len(content["loc_labels"])

    def agent(box):
        left, top, right, bottom = (min(max(value, 0.0), 1.0) for value in box["box"])
        features = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top] + [0.0] * (actions + locations)
        for kind, offset in (("action", 4), ("loc", 4 + actions)):
            for index in box[f"{kind}_ids"]:
                if index in positions[kind]:
                    features[offset + positions[kind][index]] = 1.0
        labels = [positions["agent"][index] for index in box["agent_ids"] if index in positions["agent"]]
        return box["tube_uid"], labels[0] if labels else -1, features

    graphs = {}
    for name, video in content["db"].items():
        numbers = [int(key) for key in video["frames"]]
        frames = {
            int(key): [agent(box) for box in frame.get("annos", {}).values()]
            for key, frame in video["frames"].items()
            if frame["annotated"]
        }
        graphs[name] = sequence_graphs(
            frames, min(numbers), max(numbers), 4 + actions + locations, window, stride, step
        )
    return graphs


def load_devkit(dataroot):
    from nuscenes import NuScenes

    return NuScenes(next(Path(dataroot).glob("v1.0-*")).name, str(dataroot), verbose=False)


def nuscenes_graphs(devkit, window=3, stride=1, step=1):
    """Each scene's graphs, by name."""
    import numpy as np
    from pyquaternion import Quaternion

    label_of = {name: label for label, names in enumerate(NUSCENES_CLASSES) for name in names}

    def agents(sample):
        pose = devkit.get("ego_pose", devkit.get("sample_data", sample["data"]["LIDAR_TOP"])["ego_pose_token"])
        shift, turn = -np.array(pose["translation"]), Quaternion(pose["rotation"]).inverse
        for record in (devkit.get("sample_annotation", token) for token in sample["anns"]):
            if record["category_name"] not in label_of:
                continue
            box = devkit.get_box(record["token"])
            box.translate(shift)
            box.rotate(turn)
            forward, speed = box.rotation_matrix[:, 0], 0.0
            if record["prev"]:
                earlier = devkit.get("sample_annotation", record["prev"])
                seconds = (sample["timestamp"] - devkit.get("sample", earlier["sample_token"])["timestamp"]) / 1e6
                speed = math.dist(record["translation"][:2], earlier["translation"][:2]) / seconds
            features = [*box.center.tolist(), math.atan2(forward[1], forward[0]), *record["size"], speed]
            yield record["instance_token"], label_of[record["category_name"]], features

    graphs = {}
    for scene in devkit.scene:
        frames, token = {}, scene["first_sample_token"]
        while token:
            sample = devkit.get("sample", token)
            frames[len(frames)], token = sorted(agents(sample)), sample["next"]
        graphs[scene["name"]] = sequence_graphs(frames, 0, len(frames) - 1, 8, window, stride, step)
    return graphs


def main(dataset, source, out):
    if dataset == "devkit-only":
        load_devkit(source)
        return
    import torch
    from torch_geometric.data import InMemoryDataset

    if dataset == "road":
        by_sequence = {
            name: g for path in sorted(Path(source).glob("road_*.json")) for name, g in road_graphs(path).items()
        }
    else:
        by_sequence = nuscenes_graphs(load_devkit(source))
    data, slices = InMemoryDataset.collate([graph for graphs in by_sequence.values() for graph in graphs])
    torch.save((data.to_dict(), slices), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
