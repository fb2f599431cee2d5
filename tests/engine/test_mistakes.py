import pytest

from utopia.engine.runner import load_config
from utopia.errors import UtopiaError


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train_cgf.max_iters", 3, "Did you mean 'train_cfg'"),
        ("train_cfg.max_iter", 3, "max_iter"),
        ("model.loss_weights.agrement", 1, "agrement"),
        ("model.labeller.threshold", 1, "threshold"),
        ("model.network.detector.test_cfg.rcnn.score_thresh", 1, "Did you mean 'score_thr'"),
        ("model.network.detector.neck.type", "FNP", "FNP"),
        ("model.classes", ["dog"], "no class 'dog'"),
        ("optim_wrapper.optimizer.learning_rate", 1, "learning_rate"),
        ("train_dataloader.batchsize", 2, "batchsize"),
        ("train_dataloader.dataset.target_mode", "labeled", "choose one of"),
        ("train_dataloader.dataset.source.videos", [{"path": "no/such/folder"}], "no/such/folder does not exist"),
        ("test_cfg.tracker.start", 1, "start"),
        ("test_dataloader.video", [], "video"),
        ("model.network.detector.train_cfg.rcnn.sampler.nmu", 3, "nmu"),
        ("default_hooks.checkpoint.intervall", 5, "intervall"),
        ("train_cfg.max_epochs", 5, "Give one of"),
        ("train_dataloader.batch_size", 0, "1 or more"),
        ("train_dataloader.dataset.target_mode", "unused", "does not fit model.loss_weights"),
        ("test_evaluator.rules", "bogus", "no rules called 'bogus'"),
        ("val_cfg.type", "ValLoop", "nothing to validate on"),
        ("val_dataloader.videos", [{"path": "no/such/folder"}], "no/such/folder does not exist"),
        ("default_hooks.checkpoint.save_best", "HOTA", "needs scores to compare"),
        ("default_hooks.checkpoint.save_best", "hota", "choose from HOTA"),
        ("load_from", "nothing.pth", "no checkpoint at nothing.pth"),
    ],
)
def test_a_mistake_in_the_config_stops_the_run_before_its_first_step(toy, tmp_path, key, value, message):
    with pytest.raises(UtopiaError, match=message):
        toy.runner("oca_opa", tmp_path, **{key: value}).train()
    assert not list(tmp_path.glob("*.pth"))


def test_weights_that_do_not_fit_are_refused_with_their_keys(toy, trained, tmp_path):
    runner = toy.runner(
        "aug", tmp_path, load_from=str(trained), model__network__track_head__embed_head__embed_channels=8
    )
    with pytest.raises(UtopiaError, match=r"fc_embed\.weight is \(512, 128\), not \(8, 128\)"):
        runner.test()


@pytest.mark.parametrize(("text", "message"), [("optim_wraper = {}", "optim_wrapper"), ("model = (", "SyntaxError")])
def test_a_slip_in_a_config_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(UtopiaError, match=message):
        load_config(tmp_path / "mine.py")


def test_a_config_in_the_work_folder_is_left_as_it_was(toy, tmp_path):
    text = f"_base_ = {str(toy.root / 'configs/toy/aug.py')!r}\n"
    (tmp_path / "mine.py").write_text(text)
    toy.runner(tmp_path / "mine.py", tmp_path)
    assert (tmp_path / "mine.py").read_text() == text


def test_resuming_with_another_batch_size_is_refused(toy, trained, tmp_path):
    with pytest.raises(UtopiaError, match="trained on 1 samples a step, and this run has 2"):
        toy.runner("aug", tmp_path, resume=str(trained), train_dataloader__batch_size=2).train()


def test_two_test_videos_with_one_name_are_refused(toy, tmp_path):
    runner = toy.runner("aug", tmp_path)
    runner._test_dataloader["videos"] *= 2
    with pytest.raises(UtopiaError, match="both called"):
        runner.train()
