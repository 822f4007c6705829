"""The registry of engines: what is known of each before anything heavy is imported."""

from dataclasses import dataclass
from importlib.util import find_spec

from ptts.core.errors import ModelError, UsageError, install_hint, unknown
from ptts.core.needs import Needs

GPU_MODEL = "Qwen/Qwen3-4B"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

TOKEN_LEVEL = frozenset(
    {"text", "prompts", "resumes", "forks", "probes", "trials", "logprobs", "scoring"}
)
WHOLE_TRACES = frozenset({"text", "prompts", "logprobs", "diffusion"})
"""What is left with a diffusion model, whose tokens come a canvas at a time."""


@dataclass(frozen=True)
class EngineEntry:
    loader: str
    """`module:name` of what makes the engine from a `ModelSpec`."""
    features: frozenset[str] = TOKEN_LEVEL
    """The most that it offers. A server or a recording may turn out to have fewer."""
    packages: tuple[str, ...] = ("torch", "transformers")
    remote: bool = False
    """Whether its model is on a server, at `base_url`."""
    recorded: bool = False
    """Whether it plays a recording, and has no model."""
    speculates: bool = False
    diffusion_loader: str | None = None
    """In place of `loader`, for a diffusion model."""
    reserves_gpu: bool = False
    """Whether it takes the share `gpu_memory_utilization` of a GPU as it loads."""
    memory_advice: str = "Choose a smaller model."

    @property
    def local(self) -> bool:
        return not (self.remote or self.recorded)


ENGINES = {
    "vllm": EngineEntry(
        "ptts.engines.vllm.setup:load",
        TOKEN_LEVEL | {"schemas"},
        packages=("vllm",),
        speculates=True,
        reserves_gpu=True,
        memory_advice="Choose a smaller model, or set the engine argument max_model_len, "
        "gpu_memory_utilization, kv_cache_memory_bytes or tensor_parallel_size.",
    ),
    "transformers": EngineEntry(
        "ptts.engines.transformers.engine:TransformersEngine",
        TOKEN_LEVEL | {"shared-attention", "hidden-states"},
        diffusion_loader="ptts.engines.transformers.diffusion:DiffusionEngine",
    ),
    "server": EngineEntry("ptts.engines.server:connect", packages=(), remote=True),
    "replay": EngineEntry(
        "ptts.engines.replay:load",
        frozenset({"text", "probes", "trials", "rewards", "logprobs", "resumes"}),
        packages=(),
        recorded=True,
    ),
}
# What `auto` takes where it can run, and what it takes otherwise.
PREFERRED, FALLBACK = "vllm", "transformers"


def entry_of(engine: object) -> EngineEntry:
    """`auto` counts as the engine that it prefers, and an unlisted one as a plain local engine."""
    name = PREFERRED if engine == "auto" else str(engine)
    return ENGINES.get(name) or EngineEntry("")


def engines_for(needs: Needs) -> list[str]:
    return [name for name, entry in ENGINES.items() if _wanted(needs) <= entry.features]


def check_engine(name: str, needs: Needs, owner: str) -> None:
    """Refuse, before anything is loaded, an engine that is unknown or cannot serve."""
    if name != "auto" and name not in ENGINES:
        raise unknown("engine", name, ["auto", *ENGINES])
    check_features(name, entry_of(name).features, needs, owner)


def check_features(name: str, features: frozenset[str], needs: Needs, owner: str) -> None:
    missing = sorted(_wanted(needs) - features)
    if "diffusion" in features and (missing or needs.logprobs):
        lacking = " and ".join(missing) or "the likeliest tokens at each position"
        raise UsageError(
            f"{owner} needs {lacking}, which a diffusion model lacks. "
            "It serves the strategies that take whole traces, such as vote, race and best-of-n."
        )
    if missing:
        serving = [engine for engine in engines_for(needs) if engine != name]
        raise UsageError(
            f"{owner} needs {' and '.join(missing)}, which the {name} engine lacks. "
            + (f"Use the engine {' or '.join(serving)}." if serving else "No engine serves it.")
        )


def require_packages(name: str) -> None:
    if missing := [package for package in ENGINES[name].packages if find_spec(package) is None]:
        raise ModelError(f"the {name} engine needs {' and '.join(missing)}: {install_hint(name)}")


def _wanted(needs: Needs) -> set[str]:
    return {*needs.features, *(["logprobs"] if needs.logprobs is not None else [])}
