import numpy as np

from tests.contracts.calls.table import CALLS, KEY, MAPS, add, floats

OPTIONS = {
    "bias": floats(6, 6),
    "mask": floats(6, 6) > 0.2,
    "soft_cap": 5.0,
    "window": 3,
    "segment_ids": np.array([0, 0, 0, 0, 1, 1]),
    "query_offset": np.array([1]),
}

add("dropout_attention", query=MAPS, key_=MAPS, value=MAPS, **OPTIONS)
for api in ("linen", "nnx"):
    name = f"{api}.attention_fn"
    add(name, query=MAPS, key=MAPS, value=MAPS, dropout_rng=KEY, dropout_rate=0.3)
    # Flax's layer alone passes these, and passes all by keyword.
    for argument in ("module", "qk_attn_weights_einsum", "attn_weights_value_einsum"):
        del CALLS[name].arguments[argument]
    CALLS[name] = CALLS[name]._replace(positional=0)
