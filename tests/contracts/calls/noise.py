from tests.contracts.calls.table import LABELS, MAPS, ROWS, add, plainly

plainly("", "dropout classic_dropout gaussian_dropout gaussian_noise alpha_dropout spatial_dropout")
plainly("", "variational_dropout drop_block drop_connect drop_path drop_path_rates")
add("standout", logits=MAPS)
add("embedding_dropout", table=ROWS, ids=LABELS)
