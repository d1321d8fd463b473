"""What fgc makes of the variables that launchers set. mpi_test.py has real jobs."""

import pytest

MODEL = "func @main(%x: f32[8, 4]) { %y = Tanh(%x) return %y }"
SRUN = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}
MPICH = {"PMI_SIZE": "2", "PMI_RANK": "0"}


def run(fgc, variables):
    fgc.environment |= variables
    return ["run", fgc.write("model.fg", MODEL), "--engine", "interpreter"]


@pytest.mark.parametrize("variables", [SRUN, MPICH, SRUN | MPICH])
def test_a_job_that_cannot_be_joined_is_refused(variables, fgc):
    assert "srun --mpi=pmix" in fgc.error(*run(fgc, variables), "--devices", 2, status=2)["help"]


@pytest.mark.parametrize("variables", [SRUN, SRUN | {"PMIX_RANK": "0"}])
def test_another_count_of_tasks_is_refused(variables, fgc):
    assert "srun started 2 ranks" in fgc.error(*run(fgc, variables), "--devices", 4, status=2)["message"]


@pytest.mark.parametrize(
    "variables", [SRUN, MPICH, {"PMIX_RANK": "1"}, {"SLURM_NTASKS": "2", "SLURM_PROCID": "1", "PMIX_RANK": "1"}]
)
def test_tasks_without_devices_say_that_they_work_alone(variables, fgc):
    assert "each task does all the work by itself" in fgc(*run(fgc, variables))
    assert "warning" not in fgc("show", "model.fg")


@pytest.mark.parametrize("devices", [[], ["--devices", 2]])
@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
        SRUN | {"SLURM_STEP_NUM_TASKS": "1"},
        SRUN | {"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1"},
    ],
)
def test_a_batch_script_or_a_lone_task_runs_as_usual(variables, devices, fgc):
    assert "warning" not in fgc(*run(fgc, variables), *devices)
