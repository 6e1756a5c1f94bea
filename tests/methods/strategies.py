import numpy as np
from hypothesis import strategies as st


@st.composite
def ensembles(draw):
    """Probabilities (teachers, examples, classes), from nearly certain to nearly uniform."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    teachers, examples, classes = draw(st.integers(1, 4)), draw(st.integers(1, 40)), draw(st.integers(2, 6))
    return random.dirichlet([draw(st.sampled_from([0.05, 0.5, 5]))] * classes, (teachers, examples))
