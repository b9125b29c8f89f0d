from tests.contracts.calls.table import CALLS, KEY, MAPS, add, floats

add(
    "dropout_attention",
    query=MAPS,
    key_=MAPS,
    value=MAPS,
    bias=floats(6, 6),
    mask=floats(6, 6) > 0.2,
)
for api in ("linen", "nnx"):
    add(f"{api}.attention_fn", query=MAPS, key=MAPS, value=MAPS, dropout_rng=KEY, dropout_rate=0.3)
    # Flax's layer alone passes these, and passes all by keyword.
    for name in ("module", "qk_attn_weights_einsum", "attn_weights_value_einsum"):
        del CALLS[f"{api}.attention_fn"].arguments[name]
    CALLS[f"{api}.attention_fn"] = CALLS[f"{api}.attention_fn"]._replace(positional=0)
