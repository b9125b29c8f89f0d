import jax
import numpy as np

from tests.contracts.calls.table import LABELS, MAPS, PARAMS, ROWS, add, floats, plainly

plainly("", "dropout classic_dropout gaussian_dropout gaussian_noise alpha_dropout spatial_dropout")
plainly("", "variational_dropout drop_block drop_connect drop_path drop_path_rates")
add("standout", logits=MAPS)
add("embedding_dropout", table=ROWS, ids=LABELS)
add("neftune", alpha=5.0, mask=floats(6) > 0.2)
add("mixout", reference=jax.tree.map(np.square, PARAMS))
