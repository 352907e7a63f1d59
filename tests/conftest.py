import os

import pytest
from hypothesis import HealthCheck, Phase, settings

# `HYPOTHESIS_PROFILE=long` searches for minutes, with fresh seeds. The default is seeded and quick.
quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, phases=[Phase.explicit, Phase.generate], **quiet)
settings.register_profile("long", max_examples=3000, derandomize=False, **quiet)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    return request.param


@pytest.fixture(params=["eager", "numpy", "native"])
def maybe_jit(request):
    """Wraps a function to run eagerly or on each back end, for what must hold in all three."""
    from autograd import jit

    return lambda f: f if request.param == "eager" else jit(f, request.param)
