"""The marks of a test that needs a GPU."""

import pytest
import torch

NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")]
GPU = pytest.param("cuda", marks=NEEDS_GPU)
