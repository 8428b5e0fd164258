"""The estimator's public face."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ...errors import UserError
from .encoding import Layout, TableEncoder, as_table

MIN_ROWS = 40
MIN_ARM_ROWS = 10


class RepFlowCFR(BaseEstimator):  # type: ignore[misc]
    """Outcomes under each of two treatments, and their difference."""

    def __init__(
        self,
        *,
        seed: int = 0,
        ages: Mapping[str, str] | None = None,
        outcome: str = "auto",
        device: str | None = None,
        members: int = 10,
        max_epochs: int = 300,
    ) -> None:
        self.seed = seed
        self.ages = ages
        self.outcome = outcome
        self.device = device
        self.members = members
        self.max_epochs = max_epochs

    def fit(
        self,
        X: Any,  # noqa: N803
        treatment: Any,
        y: Any,
        groups: Any = None,
        progress: Callable[[float], None] | None = None,
    ) -> Self:
        from . import engine

        arm, outcome = np.asarray(treatment, dtype=bool), np.asarray(y, dtype=float)
        if len(arm) < MIN_ROWS or min(arm.sum(), (~arm).sum()) < MIN_ARM_ROWS:
            raise UserError(f"Too few rows: the model needs {MIN_ROWS}, with {MIN_ARM_ROWS} in each arm.")
        self.binary_ = bool(np.isin(outcome, (0, 1)).all()) if self.outcome == "auto" else self.outcome == "binary"
        self.scale_ = (0.0, 1.0) if self.binary_ else (float(outcome.mean()), float(outcome.std()))
        self.encoder_ = TableEncoder().fit(as_table(X).drop(columns=list((self.ages or {}).values())))
        x = self.encoder_.transform(X)
        self.network_ = engine.build(self.members, x.shape[1], self.seed)
        scaled = ((outcome - self.scale_[0]) / self.scale_[1]).astype(np.float32)
        engine.train(
            self.network_, (x, arm, scaled), self.binary_, self.max_epochs, self.seed, progress or (lambda _: None)
        )
        return self

    @property
    def columns_(self) -> list[str]:
        return self.encoder_.columns_

    def _members(self, covariates: Any) -> NDArray[np.float64]:
        import torch

        with torch.no_grad():
            heads = self.network_(torch.tensor(self.encoder_.transform(covariates)))
        return (heads.sigmoid() if self.binary_ else heads).double().numpy() * self.scale_[1] + self.scale_[0]

    def predict(self, X: Any, stage: int = 2) -> pd.DataFrame:  # noqa: N803
        means = self._members(X)
        draws = {"y0": means[..., 0], "y1": means[..., 1], "effect": means[..., 1] - means[..., 0]}
        columns = {name: draw.mean(0) for name, draw in draws.items()}
        for name in ("effect", "y0", "y1"):
            columns[f"{name}_low"] = columns[name] - 1.96 * draws[name].std(0)
            columns[f"{name}_high"] = columns[name] + 1.96 * draws[name].std(0)
        return pd.DataFrame(columns, index=as_table(X).index)

    def effect(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        return np.diff(self._members(X).mean(0))[:, 0]

    def save(self, folder: Path | str) -> None:
        from safetensors.torch import save_file

        Path(folder).mkdir(parents=True, exist_ok=True)
        save_file(self.network_.state_dict(), Path(folder, "weights.safetensors"))
        stored = [self.get_params(), self.binary_, self.scale_, self.encoder_.layout_.model_dump()]
        Path(folder, "model.json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        from safetensors.torch import load_file

        from . import engine

        settings, binary, scale, layout = json.loads(Path(folder, "model.json").read_bytes())
        model = cls(**settings)
        model.binary_, model.scale_, model.encoder_ = binary, scale, TableEncoder()
        model.encoder_.layout_ = Layout(**layout)
        model.network_ = engine.build(model.members, len(model.encoder_.sources_), model.seed)
        model.network_.load_state_dict(load_file(Path(folder, "weights.safetensors")))
        return model
