"""One real cluster of two worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import threading

import pandas as pd
import psutil
import pytest

from crossbar_sim.studies import Results, connect, run, sweep
from crossbar_sim.support import seeds
from tests.conftest import ROOT
from tests.studies.conftest import STUDY, WORKLOAD, small_experiment

COMMAND = "sweep", STUDY, "--workload", WORKLOAD, "--out"


@pytest.fixture(scope="module")
def switch(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILL_SWITCH", str(path := tmp_path_factory.mktemp("kill") / "switch"))
        yield path


@pytest.fixture(scope="module")
def client(switch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())  # Dask sets its workers' thread limits here too
        with connect(workers=2) as client:
            yield client


def same(one, other):
    pd.testing.assert_frame_equal(one.table, other.table, check_exact=True)


def plugins(client):
    return client.run_on_scheduler(lambda dask_scheduler: [n for n in dask_scheduler.worker_plugins if "crossbar" in n])


def test_work_travels_once_to_each_worker_and_runs_on_one_thread(client):
    class Work:
        def __setstate__(self, state):
            self.arrival = os.getpid(), os.urandom(8)

        def __getstate__(self):
            return True

        def __call__(self, key):
            import numba
            import torch

            return self.arrival, numba.get_num_threads(), torch.get_num_threads()

    outcomes = dict(run(Work(), range(40), client))
    assert sorted(outcomes) == list(range(40))
    arrivals = {outcome[0] for outcome in outcomes.values()}
    assert len(arrivals) == len(dict(arrivals)) == 2
    assert {outcome[1:] for outcome in outcomes.values()} == {(1, 1)}
    assert plugins(client) == []


def test_the_local_cluster_listens_on_loopback_only(client):
    ours = psutil.Process(), *psutil.Process().children()
    assert {c.laddr.ip for process in ours for c in process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}


def test_a_cluster_gives_the_same_table(client, study, workload):
    same(sweep(study, **workload, client=client), sweep(study, **workload))


def test_a_study_grows_on_a_cluster(client, study, workload, tmp_path):
    sweep(study.replace(chips=1), **workload, out=tmp_path, client=client)
    grown = sweep(study, **workload, out=tmp_path, client=client)
    assert len((tmp_path / "journal.jsonl").read_text().splitlines()) == 18
    same(grown, sweep(study, **workload))


def test_the_ensemble_experiments_trials_are_the_same_on_a_cluster(client):
    experiment = small_experiment()
    assert dict(run(experiment.trial, [1, 2], client)) == {1: experiment.trial(1), 2: experiment.trial(2)}


def test_a_failure_on_a_worker_is_recorded_and_unsendable_work_refused(client):
    outcomes = dict(run(lambda key: 1 / key, [0, 1], client))
    assert (outcomes[0].error, outcomes[1]) == ("ZeroDivisionError: division by zero", 1)
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent"):
        list(run(lambda key: lock, [0], client))


def test_the_work_of_a_client_that_died_is_cleared_away(client):
    client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.worker_plugins.update({"crossbar-sim/1/gone": b""}))
    assert list(run(abs, [-1], client)) == [(-1, 1)]
    assert plugins(client) == []


def test_a_cluster_that_loses_a_worker_gives_the_same_table(client, switch, study, workload, command, tmp_path):
    workers = set(client.nthreads())
    switch.write_text(str(seeds.derive(study.chip_seed(2), "0")))
    command(*COMMAND, tmp_path, "--scheduler", client.scheduler.address)
    assert not switch.exists()
    assert len(workers - set(client.nthreads())) == 1
    same(Results.load(tmp_path), sweep(study, **workload))


def test_a_sweep_that_is_killed_and_resumed_gives_the_same_table(switch, study, workload, command, tmp_path):
    switch.write_text(str(seeds.derive(study.chip_seed(2), "0")))
    killed = subprocess.run([sys.executable, "-m", "crossbar_sim", *COMMAND, tmp_path], cwd=ROOT)
    assert (killed.returncode, len(Results.load(tmp_path).table)) == (-signal.SIGKILL, 2)
    command(*COMMAND, tmp_path)
    assert len((tmp_path / "journal.jsonl").read_text().splitlines()) == 18
    same(Results.load(tmp_path), sweep(study, **workload))


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--workers", 0], "workers must be from 1"), (["--workers", 2, "--scheduler", "127.0.0.1:1"], "not both")],
)
def test_bad_cluster_options_are_named(options, message, command, tmp_path):
    assert message in command(*COMMAND, tmp_path, *options, fails=True)
