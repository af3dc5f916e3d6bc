import pytest


@pytest.fixture
def ring():
    """Compute takes 0.3 s, and then a ring takes 2 (N - 1) / N x 0.1 s."""
    return {
        "model": {"layers": [{"parameters": 500_000_000, "forward": "100 ms", "backward": "200 ms"}]},
        "cluster": {"gpu": "h100-sxm", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
        "parallel": {"framework": "ideal"},
        "training": {"optimizer": "none"},
    }
