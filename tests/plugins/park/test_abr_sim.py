import numpy as np
import pytest

import rlplug
from tests.plugins.park.support import assert_matches, play, recording, reference_path, write_rows

NAME = "park:abr_sim"


def player(folder, trace, sizes=((250_000,) * 6,) * 3, **options):
    traces, video = write_rows(folder / "trace", trace), write_rows(folder / "video", sizes)
    return rlplug.make_env(NAME, traces=traces, video_sizes=video, **options)


@pytest.mark.parametrize("index", range(4))
def test_parks_recordings_are_reproduced(tmp_path, index):
    recorded, *_ = recording(f"abr_sim_{index}")
    trace = np.column_stack([recorded["trace_time"], recorded["trace_mbps"]])
    env = player(tmp_path, trace, recorded["chunk_sizes"].T)
    obs, rewards, terminated, _, infos = play(
        env, recorded["actions"], row=int(recorded["start_index"])
    )
    assert_matches(recorded, obs, rewards, terminated)
    assert [info["stall_time"] for info in infos] == recorded["stall_time"].tolist()


@pytest.mark.parametrize(
    ("policy", "mean", "median"),
    [
        ("lowest", 141.6, 142.8),
        ("buffer_based", 467, 475),
        ("rate_based", 531, 509),
        ("robust_mpc", 619, 597),
    ],
)
def test_baselines_earn_parks_figures(policy, mean, median):
    data = reference_path("data/abr")
    options = {"eval_traces": data / "test", "video_sizes": data / "video_sizes.npy"}
    scores = rlplug.evaluate(env=NAME, policy=policy, options=options)
    slack = 5 if policy == "robust_mpc" else 0.5  # its description leaves ties between plans open
    assert (scores.mean, scores.median) == pytest.approx((mean, median), abs=slack)


def test_three_chunks_worked_by_hand(tmp_path):
    # A chunk is 2 Mbit. The link gives 1 Mbit/s for 2 s, nothing for 5 s, then 4 Mbit/s for 1 s.
    env = player(tmp_path, [(0, 1), (2, 0), (7, 4)], history=2)
    obs, rewards, terminated, _, _ = play(env, [0, 2, 2], row=0)
    assert rewards == pytest.approx([0.3 - 4.3 * 2, 1.2 - 4.3 * 1.5 - 0.9, 1.2])
    assert obs[3][:5].tolist() == [500_000, 0.5, 7.5, 0, 2]
    assert obs[3][11:].tolist() == pytest.approx([250_000 / 5.5, 125_000])
    assert terminated == [False, False, True]


def test_a_trickle_of_bandwidth_takes_long_only_in_the_simulation(tmp_path):
    *_, infos = play(player(tmp_path, [(0, 2e-8), (1e-3, 2e-8)], [[10**12] * 6]), [0])
    assert infos[0]["stall_time"] == pytest.approx(4e14)


def test_a_seed_picks_parks_trace_and_row(tmp_path):
    lengths = np.array([3, 10, 5])
    for name, length in zip("abc", lengths, strict=True):
        write_rows(tmp_path / name, [(row, row + 1) for row in range(length)])
    env = rlplug.make_env(NAME, traces=tmp_path)
    for seed in range(20):
        random = np.random.RandomState(seed)
        trace = random.choice(3, p=lengths / lengths.sum())
        chosen = {"trace": "abc"[trace], "row": random.choice(lengths[trace])}
        assert play(env, [5], seed)[1:] == play(env, [5], 99, **chosen)[1:]


@pytest.mark.parametrize("policy", ["rate_based", "robust_mpc"])
def test_forecasting_rules_settle_on_what_the_link_carries(tmp_path, policy):
    sizes = [[int(rate * 500_000) for rate in (0.3, 0.75, 1.2, 1.85, 2.85, 4.3)]] * 20
    options = {"traces": write_rows(tmp_path / "trace", [(0, 50)])}
    options["video_sizes"] = write_rows(tmp_path / "video", sizes)
    scores = rlplug.evaluate(env=NAME, policy=policy, options=options, episodes=1)
    assert scores.mean == pytest.approx(0.3 - 4.3 * 1.2 / 50 + 19 * 4.3 - 4)


@pytest.mark.parametrize(
    "sizes", [np.ones((5, 9)), np.zeros((6, 9)), np.array(["a"]), np.array([{}])]
)
def test_a_video_that_does_not_fit_is_refused(tmp_path, sizes):
    np.save(tmp_path / "video.npy", sizes)
    with pytest.raises(rlplug.UsageError, match=r"video\.npy"):
        rlplug.make_env(NAME, video_sizes=tmp_path / "video.npy")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"row": 1}, "from 0 to 0"), ({"trace": "trase"}, "'trace'"), ({"rows": 0}, "'row'")],
)
def test_a_start_that_does_not_exist_is_refused(tmp_path, options, message):
    with pytest.raises(rlplug.UsageError, match=message):
        player(tmp_path, [(0, 1)]).reset(options=options)


@pytest.mark.parametrize(
    "header", [(0.3, 0.75, 1.2, 1.85, 2.85, 4.3), (300, 750, 1200, 1850, 2850, 4300)]
)
def test_a_header_of_bitrates_is_not_a_chunk(tmp_path, header):
    obs, _ = player(tmp_path, [(0, 1)], [header, range(11, 17)]).reset(seed=0)
    assert obs[3:].tolist() == [1, 0, *range(11, 17)]


def test_a_video_with_the_highest_bitrate_first_is_refused(tmp_path):
    with pytest.raises(rlplug.UsageError, match="from the lowest bitrate to the highest"):
        player(tmp_path, [(0, 1)], [range(6, 0, -1)])


def test_sizes_with_spaces_for_thousands_are_not_taken_for_titles(tmp_path):
    (tmp_path / "video").write_text("181 801;" * 6 + "\n" + "900;" * 6)
    with pytest.raises(rlplug.UsageError, match=r"line 1: .* '181 801' is not a number"):
        rlplug.make_env(NAME, video_sizes=tmp_path / "video")
