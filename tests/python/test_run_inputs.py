"""What `run` hands on to ONNX Runtime."""

import numpy as np
from commands import refusal, report, write

JOIN = "(seq(float[1]) s) => (float[n] y) { y = ConcatFromSequence<axis=0>(s) }"


def test_the_elements_of_a_sequence_go_by_their_numbers(tmp_path):
    model = write(tmp_path / "m.onnx", JOIN)
    # As text, s[10] comes before s[2].
    arrays = {f"s[{i}]": np.float32([i]) for i in sorted(range(11), key=str, reverse=True)}
    np.savez(tmp_path / "in.npz", **arrays)
    report("run", model, "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == list(range(11))


def test_a_gap_in_a_sequence_is_refused(tmp_path):
    model = write(tmp_path / "m.onnx", JOIN)
    np.savez(tmp_path / "in.npz", **{"s[0]": np.float32([0]), "s[2]": np.float32([2])})
    assert "'s[1]' is missing" in refusal("run", model, "--inputs", tmp_path / "in.npz")
