"""The callbacks, in the real trainers of Lightning and Hugging Face."""

import pickle
import threading
import time

import pytest

from research_lib import pause

from .helpers import A_MOMENT, NAME, states, until


class Engine:
    """Holds as the chosen batches run, and counts the batches that begin during a hold."""

    def __init__(self, *batches):
        self.batches, self.chosen, self.overlaps = 0, batches, []

    def batch(self):
        self.batches += 1
        if self.batches in self.chosen:
            threading.Thread(target=self._hold, daemon=True).start()
            until(lambda: "waiting" in states())

    def _hold(self):
        with pause.hold(NAME):
            before = self.batches
            time.sleep(A_MOMENT)
            self.overlaps.append(self.batches - before)


@pytest.fixture
def torch(need_module, monkeypatch):
    monkeypatch.setattr("research_lib.pause.offload._is_on_a_gpu", lambda tensor: True)
    return need_module("torch")


def rows(torch):
    return [{"x": torch.full((4,), k / 8), "labels": torch.tensor([k % 2.0])} for k in range(8)]


def net(torch):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))


def with_lightning(torch, need_module, folder, engine, callbacks):
    lightning = need_module("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net(torch)

        def training_step(self, batch):
            engine.batch()
            return (self.net(batch["x"]) - batch["labels"]).square().mean()

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=2, num_sanity_val_steps=0, callbacks=callbacks, **quiet
    )
    model, loader = Model(), torch.utils.data.DataLoader(rows(torch), batch_size=2)
    trainer.fit(model, loader, loader)
    assert states() == []
    trainer.validate(model, loader, verbose=False)
    return model.net


def with_hugging_face(torch, need_module, folder, engine, callbacks):
    transformers = need_module("transformers")

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net(torch)

        def forward(self, x, labels):
            engine.batch()
            return {"loss": (self.net(x) - labels).square().mean()}

    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2}
    plan = {"num_train_epochs": 2, "eval_strategy": "epoch", "gradient_accumulation_steps": 2}
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    arguments = transformers.TrainingArguments(str(folder), **sizes, **plan, **quiet)
    data = {"train_dataset": rows(torch), "eval_dataset": rows(torch)}
    trainer = transformers.Trainer(Model(), arguments, callbacks=callbacks, **data)
    trainer.train()
    assert states() == []
    trainer.evaluate()
    return trainer.model.net


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize(
    ("train", "kind"),
    [(with_lightning, "LightningCallback"), (with_hugging_face, "HuggingFaceCallback")],
)
def test_it_pauses_in_training_and_validation_and_changes_no_weight(
    torch, need_module, tmp_path, train, kind
):
    need_module("lightning"), need_module("transformers")
    alone = train(torch, need_module, tmp_path, Engine(), [])
    engine = Engine(1, 6, 10, 18)
    callback = pickle.loads(pickle.dumps(getattr(pause, kind)([NAME, "other"], offload=True)))
    paused = train(torch, need_module, tmp_path, engine, [callback])
    assert (engine.overlaps, callback.pauses, states()) == ([0] * 4, 4, [])
    torch.testing.assert_close(paused.state_dict(), alone.state_dict(), atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore:::lightning")
def test_an_error_in_lightning_closes_the_gate(torch, need_module, tmp_path):
    engine = Engine()
    engine.batch = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        with_lightning(torch, need_module, tmp_path, engine, [pause.LightningCallback(NAME)])
    assert states() == []


def test_a_missing_library_is_named(run_python):
    code = """
        from research_lib import pause
        for name in "LightningCallback", "HuggingFaceCallback":
            try:
                getattr(pause, name)
            except ImportError as error:
                print(error)
    """
    hidden = ["lightning", "pytorch_lightning", "transformers", "torch"]
    assert run_python(code, hidden).stdout.count(".[trainers]") == 2
