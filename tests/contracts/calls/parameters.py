import jaxreg
from jaxreg import select
from tests.contracts.calls.table import PARAMS, add, plainly


def evaluate(stopper):
    return stopper.update(stopper.init(PARAMS), 1.0, PARAMS, train_metric=0.5).best_params


def step(tx):
    return tx.update(PARAMS, tx.init(PARAMS), PARAMS)[0]


plainly("", "l1 l2 elastic_net group_lasso", use=lambda penalty: penalty(PARAMS))
add("tie", use=lambda penalty: penalty(PARAMS), reference=PARAMS)
add("Penalty", jaxreg.l1(0.1).prox, step_size=0.3)
add("sparsity", use=lambda report: report.fraction)
plainly("", "early_stopping stop_when_diverging", use=evaluate)
add("stop_after", use=evaluate, evaluations=2)
add("stop_when_converged", use=evaluate, tolerance=0.3)
STOPPER = jaxreg.early_stopping(2)
add(
    "Stopper",
    STOPPER.update,
    lambda state: state.best_params,
    state=STOPPER.init(PARAMS),
    metric=0.3,
)
add("retraining", use=evaluate, state=STOPPER.update(STOPPER.init(), 1.0))
plainly("select.", "as_selector describe mask", use=lambda _: ())
add("select.matching", lambda glob: select.mask(select.matching(glob), PARAMS), glob="kernel")
BLOCKS = {"h": [PARAMS, PARAMS]}
add(
    "optim.layerwise_decay",
    use=lambda tx: tx.update(BLOCKS, tx.init(BLOCKS))[0],
    decay=0.3,
    stack_axis=0,
)
plainly("optim.", "add_penalty max_norm proximal_adam proximal_sgd", use=step, momentum=0.9)
