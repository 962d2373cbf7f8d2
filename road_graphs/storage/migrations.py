"""Manifests of earlier format versions, rewritten when they are read. The files on disk stay as they are.

Version 1 knew each dataset's conventions and each feature's meaning by name. Those rules are frozen here.
"""

import re
from typing import Any

Record = dict[str, Any]
_NODE_TYPES = ("is_scene", "is_agent")
_SIZE_WORDS = ("width", "length", "height", "size")
_ROAD_ALIASES = {
    "Ped": "pedestrian",
    "Cyc": "bicycle",
    "Mobike": "motorcycle",
    "MedVeh": "truck",
    "LarVeh": "truck",
}
_ROAD = {"window": 4, "stride": 4, "step": 5, "split_rule": "road", "class_aliases": _ROAD_ALIASES}
_CONVENTIONS: dict[str, Record] = {
    "road": _ROAD | {"folds": ["1", "2", "3", "paper"]},
    "road-waymo": _ROAD,
    "nuscenes": {"split_rule": "official"},
    "table": {"split_rule": "stated"},
}
_DRAWN_FROM = (
    "box_center_x_frac box_center_y_frac box_width_frac box_height_frac "
    "x_m x y_m y length_m length width_m width heading_rad heading yaw"
).split()
_USUAL_DEVIATIONS = 4


def tracks_from_version_1(manifest: Record) -> None:
    content, dataset = manifest["content"], manifest["dataset"]
    content["views"] = {view: _features(names, dataset) for view, names in content["views"].items()}
    content["conventions"], manifest["data_fingerprint"] = _CONVENTIONS[dataset], manifest["fingerprint"]


def graphs_from_version_1(manifest: Record) -> None:
    _describe_build(manifest, manifest.pop("feature_names"))
    manifest["ingest_options"]["known_roles"] = manifest.pop("known_roles")


def run_from_version_1(manifest: Record) -> None:
    plan, model = manifest.pop("plan"), manifest["model"]
    feature_names = plan.pop("feature_names")
    for build in filter(None, (plan["graphs"], plan["ood_graphs"])):
        _describe_build(build, feature_names)
    plan["features"] = plan["graphs"]["features"]
    manifest["experiment"] = {name: plan.pop(name) for name in ("preset", "seed", "config")}
    manifest["experiment"]["task"] = plan | {"type": "driving"}
    for number, epoch in enumerate(manifest["history"], 1):
        epoch["number"] = number
    if density := model.pop("density"):
        weight = manifest["experiment"]["config"]["ambiguity_weight"]
        model["evidence"] = [
            {"path": "surprise.Surprise", "state": {"density": density}},
            {"path": "ambiguity.Ambiguity", "state": {"weight": weight, "classes": len(model["class_names"])}},
        ]
    # Only means and deviations were stored. They are enough for a warning, but the scores must stay as they were.
    model["doubt_out_of_range"] = 0.0
    for one in model["inputs"]:
        if (one["mean"], one["deviation"]) != (0, 1):
            reach = _USUAL_DEVIATIONS * one["deviation"]
            one["usual"] = (one["mean"] - reach, one["mean"] + reach)


def run_from_version_2(manifest: Record) -> None:
    experiment = manifest["experiment"]
    experiment["config"] = {"context": False, "impostors": 0.0} | experiment["config"]


def results_from_version_1(manifest: Record) -> None:
    """Benchmarks had a record of their own for each score and seed."""
    rows: dict[tuple[str, ...], Record] = {}
    for old in manifest.pop("benchmarks", []):
        key = tuple(old[name] for name in ("data_fingerprint", "model", "variant", "selection"))
        row = rows.setdefault(key, {"variant": old["variant"], "config": old["config"], "seeds": {}})
        tuned = {name: value for name, value in old["config"].items() if isinstance(value, int | float)}
        seed = row["seeds"].setdefault(
            old["seed"],
            {name: old[name] for name in ("model", "seed", "synthetic", "data_fingerprint")}
            | {"setting": "benchmark", "preset": "benchmark", "data": old["dataset"], "geometry": []}
            | {"ood_classes": list(map(str, old["config"].get("held_out_classes", [])))}
            | {"has_papers_data": old["papers_protocol"], "values": {name: old[name] for name in ("accuracy", "ece")}}
            | {"tuned": {n: float(v) for n, v in tuned.items()} if old["selection"] == "ood-val" else None}
            | {"undefined": {}, "intervals": {}, "counts": {}, "by_class": []},
        )
        seed["values"] |= {f"{name}_{old['score']}": old[name] for name in ("auroc", "auprc", "fpr95")}
    manifest["rows"] += [row | {"seeds": list(row["seeds"].values())} for row in rows.values()]


def geometry_of_version_1() -> list[Record]:
    """The features from which its reports drew a box."""
    return _features(_DRAWN_FROM, "table")


def _describe_build(build: Record, feature_names: list[str]) -> None:
    dataset = build["dataset"]
    build["data_fingerprint"] = build["fingerprint"]
    build["features"] = _features(feature_names, dataset)
    build["class_aliases"] = _CONVENTIONS[dataset].get("class_aliases", {})
    # Every column of a table was read as it stood, whatever its name.
    build["known_roles"] = {one["name"]: "trait" for one in build["features"] if dataset == "table"}


def _features(names: list[str], dataset: str) -> list[Record]:
    return [{"name": name} | _meaning(name, dataset) for name in names if name not in _NODE_TYPES]


def _meaning(name: str, dataset: str) -> Record:
    words = re.findall(r"[a-z]+", name.lower())
    extent = next((word for word in _SIZE_WORDS if word in words), None)
    axis = next((word for word in "xyz" if word in words), None)
    from_ego = {"in_ego_frame": dataset == "nuscenes"}
    if name in _DRAWN_FROM[:4]:
        return {"role": "image_box", "axis": extent or axis}
    if dataset.startswith("road"):
        return {"role": "flag"}
    if extent:
        return {"role": "size", "axis": "" if extent == "size" else extent}
    if "speed" in words:
        return {"role": "speed"}
    if {"heading", "yaw"} & set(words):
        return {"role": "heading"} | from_ego
    if axis and not {"frac", "velocity", "mps"} & set(words):
        return {"role": "position", "axis": axis} | from_ego
    return {"role": "trait", "unit": "rad" if name.endswith("_rad") else ""}
