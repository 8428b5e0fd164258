import pytest


@pytest.fixture(scope="session")
def small_model():
    """The name of a real chat model that runs on a CPU."""
    return "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tokenizer(small_model):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(small_model)


@pytest.fixture(scope="session")
def network(tokenizer):
    """Large random weights, so that any slip in positions or masks changes its choices."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=2048, initializer_range=1.0, **sizes)
    return LlamaForCausalLM(config).eval().requires_grad_(False)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, tokenizer, network):
    folder = tmp_path_factory.mktemp("model")
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)
    return str(folder)
