"""Odd conduct, made by altering a real track and putting it back into its real scene. Every such track is injected.

Each function takes one track's rows in frame order, with world positions, and the scene's ego poses.
"""

import numpy as np

CAR, WALKER = "car", "walker"
_SIZES = ["length", "width", "height"]


def _seconds(track):
    return (track["timestamp"] - track["timestamp"].iloc[0]).to_numpy()


def too_fast(track, ego):
    """At 70 m/s, passing its own middle place halfway."""
    middle, seconds = track.iloc[len(track) // 2], _seconds(track)
    along = 70 * (seconds - seconds.mean())
    x, y = middle["x"] + along * np.cos(middle["yaw"]), middle["y"] + along * np.sin(middle["yaw"])
    return track.assign(x=x, y=y, z=middle["z"], yaw=middle["yaw"])


def alternating_size(track, ego):
    small = np.arange(len(track)) % 2 == 1
    return track.assign(
        **{name: track[name].mask(small, size) for name, size in zip(_SIZES, (0.8, 0.6, 1.7), strict=True)}
    )


def sliding_sideways(track, ego):
    return track.assign(yaw=track["yaw"] + np.pi / 2)


def wrong_way(track, ego):
    """Its path backwards, facing the way that it now goes."""
    return played_backwards(track, ego).assign(yaw=lambda rows: rows["yaw"] + np.pi)


def spinning(track, ego):
    return track.assign(yaw=track["yaw"] + np.pi * _seconds(track))


def in_the_air(track, ego):
    return track.assign(z=track["z"] + 10)


def standing_in_lane(track, ego):
    """Still, on the vehicle's path, 10 m beyond where the vehicle is when the track ends."""
    last = ego.loc[track["frame"].iloc[-1]]
    later = ego.loc[track["frame"].iloc[-1] :]
    beyond = later[np.hypot(later["ego_x"] - last["ego_x"], later["ego_y"] - last["ego_y"]) >= 10]
    place = beyond.iloc[0] if len(beyond) else last
    ahead = 0 if len(beyond) else 10
    return track.assign(
        x=place["ego_x"] + ahead * np.cos(place["ego_yaw"]),
        y=place["ego_y"] + ahead * np.sin(place["ego_yaw"]),
        z=place["ego_z"] + (track["z"] - track["ego_z"]).median(),
        yaw=track["yaw"].iloc[0],
    )


def played_backwards(track, ego):
    """In reverse, and so against the flow too."""
    return track.assign(**{name: track[name].to_numpy()[::-1] for name in ("x", "y", "z", "yaw")})


def teleporting(track, ego):
    """A jump of 8 m to the side and back, every half second."""
    aside = 8 * (_seconds(track) // 0.5 % 2)
    return track.assign(x=track["x"] - aside * np.sin(track["yaw"]), y=track["y"] + aside * np.cos(track["yaw"]))


def weaving(track, ego):
    aside, heading = 1.5 * np.sin(np.pi * _seconds(track)), track["yaw"]
    x, y = track["x"] - aside * np.sin(heading), track["y"] + aside * np.cos(heading)
    return track.assign(x=x, y=y, yaw=np.arctan2(np.gradient(y), np.gradient(x)))


def underground(track, ego):
    return track.assign(z=track["z"] - 2)


def sprinting(track, ego):
    """A pedestrian at 12 m/s."""
    along, heading = 12 * _seconds(track), track["yaw"].iloc[0]
    x, y = track["x"].iloc[0] + along * np.cos(heading), track["y"].iloc[0] + along * np.sin(heading)
    return track.assign(x=x, y=y, yaw=heading)


def swelling(track, ego):
    return track.assign(**{name: track[name] * 2 ** np.linspace(0, 1, len(track)) for name in _SIZES})


DESIGNED_ON = {
    too_fast: CAR,
    alternating_size: CAR,
    sliding_sideways: CAR,
    wrong_way: CAR,
    spinning: CAR,
    in_the_air: CAR,
    standing_in_lane: WALKER,
}
UNSEEN = {played_backwards: CAR, teleporting: CAR, weaving: CAR, underground: CAR, sprinting: WALKER, swelling: CAR}
"""First scored once the design was fixed."""
