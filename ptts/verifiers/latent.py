"""LatentRM: a backbone with a scalar head, which scores the latent steps of a trace."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.engines.loading import ModelSpec, announced, read_config
from ptts.runtime.context import Context
from ptts.runtime.plugins import Verifier
from ptts.runtime.trace import Trace
from ptts.scoring.reading import MEMORY_ADVICE, sigmoid

Trajectory = tuple[tuple[int, ...], tuple[bytes, ...]]
"""A prompt's ids, and the hidden states that followed it."""


@dataclass(frozen=True)
class LatentReward(Verifier):
    """The sum of a latent reward model's raw scores over a trace's latent steps."""

    model: str = option("", "a token classifier with one label and the generator's tokenizer")

    @property
    def needs(self) -> Needs:
        if not self.model:
            raise UsageError("name the reward model, as in latent-rm:FOLDER")
        return Needs(("hidden-states",), helpers=(self._helper,))

    async def score(self, ctx: Context, traces: Sequence[Trace]) -> list[float]:
        trajectories = [(tuple(trace.prompt_ids), _states(trace)) for trace in traces]
        return [sum(steps) for steps in await ctx.compute(self._helper, trajectories)]

    def weight(self, score: float) -> float:
        return sigmoid(score)

    @property
    def _helper(self) -> "_Head":
        return _Head(ModelSpec(model=self.model, engine_args={"dtype": "auto"}))


def _states(trace: Trace) -> tuple[bytes, ...]:
    if states := [token.state for token in trace.tokens() if token.state is not None]:
        return tuple(array("f", state).tobytes() for state in states)
    raise UsageError("latent-rm scores latent steps: use it with the strategy latent")


@dataclass(frozen=True)
class _Head:
    spec: ModelSpec

    def load(self) -> Callable[[Sequence[Trajectory]], list[tuple[list[float], int]]]:
        import torch
        from transformers import AutoModelForTokenClassification

        from ptts.engines.transformers.pretrained import load_pretrained

        with announced(name := self.spec.model, MEMORY_ADVICE):
            read_config(name)
            model = load_pretrained(AutoModelForTokenClassification, name, self.spec.engine_args)
        if model.config.num_labels != 1:
            raise UsageError(f"{name} is no token classifier of one label")
        embed = model.get_input_embeddings()

        @torch.inference_mode()
        def score(prompt: tuple[int, ...], states: tuple[bytes, ...]) -> tuple[list[float], int]:
            steps = torch.tensor([array("f", state).tolist() for state in states]).to(embed.weight)
            if steps.shape[1] != embed.embedding_dim or max(prompt) >= embed.num_embeddings:
                raise UsageError(f"{name} does not have the generator's width and vocabulary")
            inputs = torch.cat([embed(torch.tensor(prompt, device=model.device)), steps])
            logits = model(inputs_embeds=inputs[None]).logits
            return logits[0, len(prompt) :, 0].tolist(), len(inputs)

        return lambda trajectories: [score(*each) for each in trajectories]
