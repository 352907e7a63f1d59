"""scipy.spatial.distance: `cdist`."""

import numpy as np
from scipy.spatial import distance

from ...engine.broadcasting import Value
from ...ops.common import only
from ..common import extending, names_of

__all__, __getattr__, __dir__ = names_of(distance)


@extending(distance)
def cdist(XA: Value, XB: Value, metric: str = "euclidean") -> Value:
    only("cdist", "metric", metric, "euclidean", "sqeuclidean", "cityblock")
    if XA.ndim != 2 or XA.shape[1:] != XB.shape[1:]:
        raise ValueError(f"cdist cannot join shapes {XA.shape} and {XB.shape}")
    gaps = XA.astype(float)[:, None] - XB
    return (gaps**2).sum(-1) if metric == "sqeuclidean" else np.linalg.norm(gaps, 1 if metric == "cityblock" else 2, -1)
