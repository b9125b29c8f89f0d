import jaxreg
from tests.contracts.calls.table import ROWS, add, floats, plainly

plainly("", "fit_z_score fit_min_max fit_pca", x=ROWS, weights=floats(8), n=2)
for kind, scaler in {
    "ZScore": jaxreg.fit_z_score(ROWS),
    "MinMax": jaxreg.fit_min_max(ROWS),
    "PCA": jaxreg.fit_pca(ROWS, 4),
}.items():
    add(kind, scaler.transform, x=ROWS)
    add(f"{kind}[inverse]", scaler.inverse, y=ROWS)
