"""A small training run, and ways to look into it."""

from unittest.mock import Mock

import pytest
import textattack
import torch
import transformers
from textattack.models.wrappers import HuggingFaceModelWrapper
from toys import REVIEWS, tiny_bert

import textattack_bff as bff

ROWS = list({text: label for text, label in REVIEWS if len(text.split()) < 8}.items())[:11]


def make_trainer(
    space, parent, kind=None, folder="run", attack=None, model=None, data=None, **settings
):
    """`attack` makes one from the model, or is False for none."""
    model = HuggingFaceModelWrapper(*tiny_bert()) if model is None else model
    if attack is not False:
        attack = attack(model) if attack else bff.BFFStrict.build(model, **space)
    usual = {"num_epochs": 2, "per_device_train_batch_size": 4, "learning_rate": 0.01}
    usual |= {"num_warmup_steps": 1, "output_dir": parent / folder}
    data = data or textattack.datasets.Dataset(ROWS)
    args = bff.RobustTrainingArgs(**usual | settings)
    kind = kind or bff.OnlineAugmentTrainer
    return kind(model, "classification", attack or None, data, data, args)


def watch(trainer, look):
    stock = trainer.training_step

    def training_step(model, tokenizer, batch):
        look(model, batch)
        return stock(model, tokenizer, batch)

    trainer.training_step = training_step


def interrupt(trainer, after_steps):
    watch(trainer, Mock(side_effect=[*[None] * after_steps, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        trainer.train()


def weights(folder):
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder).state_dict()


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def without_dropout(trainer):
    for module in trainer.model_wrapper.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
        elif hasattr(module, "dropout_prob"):
            module.dropout_prob = 0
    return trainer


def first_gradients(trainer):
    gradients, model = [], trainer.model_wrapper.model
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    optimizer.register_step_pre_hook(
        lambda *_: gradients.append([p.grad for p in model.parameters()])
    )
    trainer.get_optimizer_and_scheduler = lambda *_: (optimizer, None)
    trainer.train()
    return gradients[0]
