import os

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture
def llama():
    return {
        "model_type": "llama",
        "hidden_size": 128,
        "intermediate_size": 352,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_hidden_layers": 3,
        "vocab_size": 1200,
    }
