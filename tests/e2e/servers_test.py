"""Parameter servers as threads of one process, which is held to the same run without them."""

import os
import resource
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import TESTDATA, assert_close, full_disk
from support.learning import X, column, outcome, records, report, saved
from support.tables import LOOKUPS, ON_SERVER, RECORDS, UNMADE, WIDE_AND_DEEP, clicks, lookups, trained

CACHE = ["--embedding-cache", 150]  # A batch has about 110 distinct rows, so this keeps evicting.


@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd",
        "sgd --weight-decay 0.1",
        "momentum --momentum 0.9",
        "adam --clip-norm 0.1",
        "adamw --weight-decay 0.1",
        "rmsprop --lr-schedule cosine",
        "adagrad --accumulate 3",
        "lazy-adam --weight-decay 0.01",
        "lazy-adam --accumulate 2",
        "ftrl --l1 0.001",
    ],
)
def test_every_optimizer_gives_the_results_of_one_process(optimizer, fgc):
    words = [*clicks(fgc, 192), "--epochs", 3, "--lr", 0.02, "--optimizer", *optimizer.split()]
    alone = trained(fgc, *words)
    served = trained(fgc, *words, "--servers", 3, *ON_SERVER)
    assert_close(served, alone, 1e-5)
    assert_close(trained(fgc, *words, "--servers", 3, *ON_SERVER, *CACHE), served, 0)


@pytest.mark.parametrize("cache", [[], CACHE], ids=["direct", "cached"])
@pytest.mark.parametrize("more", [[], ["--devices", 2], ["--engine", "interpreter"], ["--engine", "cuda-sim"]], ids=str)
def test_validation_and_a_short_batch(more, cache, fgc):
    words = [*clicks(fgc), "--epochs", 2, "--optimizer", "lazy-adam", "--lr", 0.05, "--validation-data", "data.npz"]
    alone = trained(fgc, *words)
    metrics = [record["validation"] for record in records(fgc, "validation")]
    assert_close(trained(fgc, *words, "--servers", 2, *ON_SERVER, *cache, *more), alone, 1e-4)
    assert [record["validation"] for record in records(fgc, "validation")] == [
        pytest.approx(wanted, rel=1e-4) for wanted in metrics
    ]


@pytest.mark.parametrize("kind", LOOKUPS)
@pytest.mark.parametrize("optimizer", ["lazy-adam", "rmsprop"])
def test_control_flow(kind, optimizer, fgc):
    words = [*lookups(fgc, kind)[0], "--optimizer", optimizer, "--lr", 0.05, "--epochs", 2]
    alone = trained(fgc, *words)
    words += ["--servers", 2, "--on-server", "table", "--validation-data", "data.npz"]
    is_whole = kind in ("whole", "ids from the table")
    assert ("fetches all of `table`" in fgc(*words)) == is_whole
    assert_close(outcome(fgc), alone, 1e-5)
    if is_whole:
        assert "only looked up" in fgc(*words, "--embedding-cache", 20, status=2)
    else:
        assert_close(trained(fgc, *words, "--embedding-cache", 20), alone, 1e-5)


@pytest.mark.parametrize("cache", [[], CACHE], ids=["direct", "cached"])
def test_a_dynamic_loss_scale_skips_the_servers_update_too(cache, fgc):
    words = [*clicks(fgc, 192), "--epochs", 4, "--optimizer", "adam", "--amp", "O2"]
    alone = trained(fgc, *words)
    skipped = column(fgc, "overflow")
    assert any(skipped)
    assert not all(skipped)
    assert_close(trained(fgc, *words, "--servers", 2, *ON_SERVER, *cache), alone, 1e-4)
    assert column(fgc, "overflow") == skipped


def test_dense_and_frozen_weights_beside_a_cached_table(fgc):
    words = [*clicks(fgc, 192), "--epochs", 2, "--optimizer", "adagrad", "--lr", 0.1, "--freeze", "wide"]
    alone = trained(fgc, *words)
    assert_close(trained(fgc, *words, "--servers", 3, "--on-server", "*", *CACHE), alone, 1e-5)


@pytest.mark.parametrize("servers", [1, 25])
@pytest.mark.parametrize("more", [["lazy-adam"], ["lazy-adam", *CACHE], ["adam"]], ids=str)
def test_tables_in_files_give_the_same_bits(more, servers, fgc):
    """A slice has as much room in memory as it has rows here, and writes back once a batch might not fit beside them.

    A slice of 80 rows does that often, and has room for all of a dense weight only when it is empty.
    """
    words = [*clicks(fgc, 192), "--epochs", 3, "--servers", servers, "--on-server", "*", "--optimizer", *more]
    assert_close(trained(fgc, *words, "--table-dir", "."), trained(fgc, *words), 0)


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer reserves terabytes")
def test_a_table_beyond_the_limit_on_memory_goes_to_a_file(fgc):
    words, _, _ = lookups(fgc, "plain")
    made = LOOKUPS["plain"].replace("return %y", 'return %y {initializers = ("constant 0.5 0 table")}')
    words = [*words[: -len(RECORDS)], "--log", "log.jsonl", "--optimizer", "sgd", "--servers", 1, "--threads", 1]
    fgc.write("model.fg", "weight $table = f32[400, 3](...)" + made)
    fgc(*words)
    losses = column(fgc, "loss")
    fgc.write("model.fg", "weight $table = f32[20000000, 3](...)" + made)
    fgc.environment["TMPDIR"] = str(fgc.folder)
    limit = 1_500_000_000
    printed = fgc(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)))
    assert "in mapped files" in printed
    assert column(fgc, "loss") == losses


def test_the_log_has_the_hit_rate_and_the_bytes(fgc):
    words = [*clicks(fgc, 192), "--epochs", 2, "--optimizer", "sgd", "--servers", 1, *ON_SERVER]
    direct = report(fgc, *words)["epochs"][1]
    assert "hit_rate" not in direct
    assert "hit rate 100.0%" in fgc(*words, "--embedding-cache", 2000)
    first, second = records(fgc, "mean_loss")
    assert 0.1 < first["hit_rate"] < 0.6
    distinct = len(np.unique(np.load(fgc.folder / "data.npz")["ids"].clip(0)))
    assert first["bytes_received"] == pytest.approx(distinct * (4 + 16), rel=0.02)
    assert second["bytes_received"] < direct["bytes_received"] / 50


def test_a_cache_that_is_too_small_is_refused_with_a_size_that_does(fgc):
    words = [*clicks(fgc), "--optimizer", "sgd", "--servers", 1, *ON_SERVER, "--embedding-cache"]
    assert "--embedding-cache 192 " in fgc.error(*words, 10, status=2)["help"]
    fgc(*words, 192)


def test_a_later_batch_that_overflows_the_cache_loses_nothing(fgc):
    ids = np.concatenate([np.arange(32) % 4, np.arange(48)]).reshape(40, 2)
    words = [*lookups(fgc, "plain", ids)[0], "--optimizer", "lazy-adam", "--servers", 1, "--on-server", "table"]
    unbroken = trained(fgc, *words)
    assert "CKP-1_2.ckpt" in fgc(*words, "--embedding-cache", 6, status=2)
    assert_close(trained(fgc, *words, "--embedding-cache", 16, "--resume"), unbroken, 0)


def test_tables_are_made_alike_on_any_count_of_servers(fgc):
    words = [*clicks(fgc, model=UNMADE), "--optimizer", "sgd", "--lr", 0]
    assert "--servers" in fgc.error(*words, status=2)["help"]
    made = trained(fgc, *words, "--servers", 1)
    table = made["deep.embedding_table"]
    assert_allclose([table.mean(), table.std(), np.mean(np.abs(table) > 0.02) / 100], [0, 0.01, 0.00046], atol=3e-4)
    assert abs(np.corrcoef(table[:500].ravel(), made["wide.embedding_table"].ravel())[0, 1]) < 0.1
    assert_close(trained(fgc, *words, "--servers", 3, "--table-dir", "."), made, 0)
    assert not list(fgc.folder.glob("fgc-table*"))
    assert np.abs(trained(fgc, *words, "--servers", 1, "--seed", 1)["deep.embedding_table"] - table).max() > 0.01


@pytest.mark.parametrize("optimizer", ["lazy-adam", "adam --accumulate 2"])
def test_a_checkpoint_resumes_on_any_count_of_servers_or_on_none(optimizer, fgc):
    words = [*clicks(fgc), "--lr", 0.05, "--optimizer", *optimizer.split(), "--resume", "--checkpoint-dir"]
    unbroken = trained(fgc, *words, "unbroken", "--epochs", 3, "--servers", 2, *ON_SERVER)
    del unbroken["losses"]
    fgc(*words, "served", "--servers", 2, *ON_SERVER, *CACHE)
    fgc(*words, "alone")
    for start, flags, tolerance in [
        ("served", ["--servers", 3, *ON_SERVER, *CACHE], 0),
        ("served", [], 1e-5),
        ("alone", ["--servers", 2, *ON_SERVER], 1e-5),
    ]:
        shutil.rmtree(fgc.folder / "run", ignore_errors=True)
        shutil.copytree(fgc.folder / start, fgc.folder / "run")
        assert "resuming" in fgc(*words, "run", "--epochs", 3, *flags)
        assert_close(saved(fgc), unbroken, tolerance)


@pytest.mark.parametrize("damage", ["missing", "changed", "another's"])
def test_a_checkpoint_counts_only_with_all_its_slices(damage, fgc):
    words = [*clicks(fgc), "--optimizer", "adagrad", "--epochs", 3, "--servers", 2, *ON_SERVER, "--keep", 2]
    words += ["--resume", "--checkpoint-dir", "run"]
    unbroken = trained(fgc, *words)
    run = fgc.folder / "run"
    assert sorted(path.name for path in run.iterdir()) == [f"CKP-{n}_7.{x}" for n in (2, 3) for x in ("ckpt", "slices")]
    part = run / "CKP-3_7.slices/server-1.ckpt"
    whole = part.read_bytes()
    part.unlink()
    if damage == "changed":
        part.write_bytes(whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:])
    if damage == "another's":
        shutil.copy(run / "CKP-2_7.slices/server-1.ckpt", part)
    evaluate = ["eval", WIDE_AND_DEEP, "--data", "data.npz", "--weights", "run/CKP-3_7.ckpt"]
    assert "server-1.ckpt" in fgc.error(*evaluate, status=2)["message"]
    assert "passing over run/CKP-3_7.ckpt" in fgc(*words)
    assert_close(outcome(fgc), unbroken, 0)


def test_weights_takes_a_checkpoint_in_slices(fgc):
    words = [*clicks(fgc, model=UNMADE), "--optimizer", "adagrad", "--lr", 0.3, "--servers", 2]
    fgc(*words, "--checkpoint-dir", "run", "--validation-data", "data.npz")
    (validated,), weights = records(fgc, "validation"), saved(fgc)
    evaluate = ["eval", UNMADE, "--data", "data.npz", "--loss", "bce-with-logits", "--weights", "run/CKP-1_7.ckpt"]
    for servers in ([], ["--servers", 3]):
        assert report(fgc, *evaluate, *servers)["metrics"] == pytest.approx(validated["validation"], rel=1e-5)
    words[words.index("--lr") + 1] = 0
    assert_close(trained(fgc, *words, "--weights", "run/CKP-1_7.ckpt"), weights, 0)


def test_a_stored_checkpoint_in_slices_still_resumes(fgc):
    words = [*lookups(fgc, "plain")[0], "--optimizer", "adagrad", "--lr", 0.1, "--epochs", 2]
    fgc(*words)
    unbroken = saved(fgc)
    shutil.copytree(TESTDATA / "servers", fgc.folder / "run")
    assert "resuming" in fgc(*words, "--resume", "--checkpoint-dir", "run", "--servers", 3, "--on-server", "table")
    assert_close(saved(fgc), unbroken, 1e-5)


def test_the_slices_of_an_encrypted_model_are_encrypted(fgc):
    np.savez(fgc.folder / "data.npz", X[:4], label=X[:4, :3])
    words = ["train", TESTDATA / "containers/aes_gcm.mindir", "--key-file", fgc.write("key", "0123456789abcdef")]
    words += ["--data", "data.npz", "--loss", "mse", "--optimizer", "adam", "--save", "saved.npz"]
    fgc(*words, "--epochs", 2)
    unbroken = saved(fgc)
    words += ["--servers", 2, "--on-server", "first", "--resume", "--checkpoint-dir", "run"]
    fgc(*words)
    assert [b"first.weight" in path.read_bytes() for path in fgc.folder.glob("run/**/*.ckpt")] == [False] * 3
    assert "resuming" in fgc(*words, "--epochs", 2)
    assert_close(saved(fgc), unbroken, 1e-5)


def test_a_server_that_cannot_write_ends_the_run_and_leaves_no_checkpoint(fgc):
    words = [*clicks(fgc), "--optimizer", "adam", "--servers", 1, *ON_SERVER, "--checkpoint-dir"]
    fgc(*words, "warm")
    assert "server-0.ckpt" in fgc(*words, "run", status=2, **full_disk(100_000))
    assert [path.name for path in fgc.folder.glob("run/*")] == ["CKP-1_7.slices"]

    # The next run clears that away, but not the slices of a checkpoint that has been renamed.
    shutil.copytree(fgc.folder / "warm/CKP-1_7.slices", fgc.folder / "run/CKP-9_9.slices")
    fgc(*words, "run")
    assert {path.name for path in fgc.folder.glob("run/*")} == {"CKP-1_7.ckpt", "CKP-1_7.slices", "CKP-9_9.slices"}


def test_a_loss_that_is_not_finite_names_its_layer(fgc):
    words = [*clicks(fgc), "--optimizer", "sgd", "--lr", 1e30, "--servers", 2, *ON_SERVER, *CACHE]
    assert "was the first to give" in fgc.error(*words, status=1)["message"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--servers 2", "the largest is `deep.embedding_table`"),
        ("--servers 2 --on-server deep.embeding_table", "did you mean `deep.embedding_table`"),
        ("--on-server deep", "--servers"),
        ("--embedding-cache 5", "--servers"),
        ("--servers 0 --on-server deep", "--servers"),
        ("--servers 1 --on-server deep --boost O1", "no --servers"),
        ("--servers 1 --on-server deep --accumulate 2 --clip-norm 1", "no --servers"),
        ("--servers 1 --on-server deep --validation-data data.npz --restore-best", "--weights"),
    ],
)
def test_what_cannot_work_is_refused(flags, said, fgc):
    assert said in fgc(*clicks(fgc), "--optimizer", "sgd", *flags.split(), status=2)
