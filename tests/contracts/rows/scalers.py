import numpy as np

import jaxreg
from tests.contracts.row import Row, not_numeric

FITS = {
    "fit_z_score": ("ZScore", jaxreg.fit_z_score),
    "fit_min_max": ("MinMax", jaxreg.fit_min_max),
    "fit_pca": ("PCA", lambda x: jaxreg.fit_pca(x, 2, whiten=True)),
}


def call(fit):
    def there_and_back(key, x, _):
        scaler = fit(x)
        return scaler.transform(x), scaler.inverse(scaler.transform(x))

    return there_and_back


ROWS = [Row(name, call(fit), (8, 4), collectives=None) for name, (_, fit) in FITS.items()] + [
    not_numeric(kind, f"held by the row of {name}", lambda fit=fit: fit(np.eye(8, 4)))
    for name, (kind, fit) in FITS.items()
]
