import re
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

from examples import mesh_training as example
from tests.programs import collectives, wide_integers

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" and jax.device_count() < 8,
    reason="the example takes 8 devices of the default backend",
)
STYLES = pytest.mark.parametrize("manual", [False, True], ids=["jit", "shard_map"])


def first_steps(shape, manual):
    mesh, results = example.make_mesh(shape), []
    with jax.set_mesh(mesh):
        state = example.first_state()
        for rows in np.arange(4 * example.BATCH).reshape(4, -1):
            batch = example.shard(mesh, example.load(), rows)
            state, *result = example.train_step(state, *batch, manual=manual)
            results.append(jax.device_get(result))
        lowered = example.train_step.lower(state, *batch, manual=manual)
        export = jax.export.export(example.train_step, platforms=("tpu", "cuda"))
        return results, state, lowered, export(state, *batch, manual=manual)


def start(directory, *arguments):
    command = [sys.executable, example.__file__, "--checkpoints", directory, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def losses(output):
    return np.float64(re.findall(r"loss ([\d.]+)", output))


@pytest.fixture(scope="module")
def one_device():
    return first_steps((1, 1), False)[0]


@STYLES
@pytest.mark.slow
def test_eight_devices_draw_what_one_does(manual, one_device):
    results, state, lowered, exported = first_steps((4, 2), manual)
    for (loss, (batch, masks)), expected in zip(results, one_device, strict=True):
        chex.assert_trees_all_equal(masks, expected[1][1])
        chex.assert_trees_all_close((loss, batch), (expected[0], expected[1][0]), atol=1e-5)
    assert 0.88 < np.mean(masks["dropout"]) < 0.92
    assert 0.6 < np.mean(masks["depth"][1]) < 0.95
    kernel = state["params"]["Block_0"]["up"]["kernel"]
    assert kernel.addressable_shards[0].data.shape == (example.WIDTH, example.HIDDEN // 2)

    assert set(collectives(lowered.compile())) == {"all-reduce", "collective-permute"}
    assert exported.nr_devices == 8
    assert wide_integers(exported) == []


@pytest.mark.slow
def test_a_killed_run_resumes_bit_for_bit_and_two_processes_agree(tmp_path, capsys):
    mesh = example.make_mesh((4, 2))
    unbroken = example.train(mesh, True, 4, tmp_path / "unbroken")
    expected = losses(capsys.readouterr().out)
    assert expected[-1] < expected[1] / 2

    # A save waits for the one before it, so the first epoch's is complete by the second's line.
    with start(tmp_path / "killed", "--shard-map") as process:
        next(line for line in process.stdout if line.startswith("epoch 2"))
        process.kill()
    resumed = example.train(mesh, True, 4, tmp_path / "killed")
    assert re.match(r"Resumed after epoch [123]\n", capsys.readouterr().out)
    chex.assert_trees_all_equal(resumed, unbroken)

    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    options = "--epochs", "2", "--coordinator", address, "--processes", "2", "--process"
    processes = [start(tmp_path / "two", *options, number) for number in "01"]
    try:
        for process in processes:
            output = process.communicate(timeout=300)[0]
            assert process.returncode == 0
            np.testing.assert_allclose(losses(output), expected[:4], atol=2e-4)
    finally:
        for process in processes:
            process.kill()
