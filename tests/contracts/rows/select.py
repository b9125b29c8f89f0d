from jaxreg import select
from tests.contracts.row import not_numeric

ROWS = [not_numeric(f"select.{name}", "reads paths and shapes only") for name in select.__all__]
