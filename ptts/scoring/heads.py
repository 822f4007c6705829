"""Two PRM architectures that transformers lacks, written out so that no remote code has to run."""

from typing import Any

from torch import Tensor, nn
from transformers import Qwen2Model, Qwen2PreTrainedModel


class QwenStepModel(Qwen2PreTrainedModel):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.model = Qwen2Model(config)
        self.score = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
        self.post_init()

    def head(self, hidden: Tensor) -> Any:
        return self.score(hidden)


class SkyworkStepModel(Qwen2PreTrainedModel):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen2Model(config)
        self.v_head = nn.ModuleDict({"summary": nn.Linear(config.hidden_size, 1)})
        self.post_init()

    def head(self, hidden: Tensor) -> Any:
        return self.v_head["summary"](hidden)
