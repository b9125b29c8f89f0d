"""Compiles each row for an H100 beside its peer, and fails if one passes its budget."""

import sys

import jax

from benchmarks.accelerator import h100, report, rows

LINE = "{:<48} {:>13} {:>21} {:>9} {:>19}  {}"


def judge(case, explain):
    """Prints a line of the table. Returns its figures, and the limits that it passes."""
    if case.peer is None and case.budget.floors is None:
        raise ValueError("a row with no peer needs a budget in `floors`.")
    costs = {"": h100.measure(case.ours, case.row.trips, case.row.cublas)}
    if case.peer:
        costs["peer "] = h100.measure(case.peer, case.row.trips, case.row.cublas)
    ours = costs[""]
    overruns = case.budget.overruns(ours, costs.get("peer "))

    def pair(measure, style):
        return " / ".join(format(getattr(cost, measure), style) for cost in costs.values())

    cells = pair("kernels", "d"), pair("traffic", ",.1f"), f"{ours.floor:,.1f}"
    verdict = f"OVER: {', '.join(overruns)}" if overruns else ""
    print(LINE.format(case.label, *cells, pair("temporaries", ",.1f"), verdict), flush=True)
    figures = {"row": case.row.name, "pass": case.direction, "floor MiB": round(ours.floor, 1)}
    for side, cost in costs.items():
        figures |= {
            f"{side}kernels": cost.kernels,
            f"{side}collectives": cost.collectives,
            f"{side}traffic MiB": round(cost.traffic, 1),
            f"{side}temporaries MiB": round(cost.temporaries, 1),
        }
        for kernel in sorted(cost.launched, key=lambda kernel: -kernel.traffic)[:explain]:
            moved = kernel.traffic / h100.MIB
            print(f"{side:>8}{moved:10,.1f} MiB in {kernel.launches} of {kernel.name}")
    notes = {"peer": case.row.against if case.peer else "", "note": case.budget.why}
    return figures | notes, overruns


def main():
    parser = report.parser(__doc__)
    parser.add_argument(
        "--explain", type=int, default=0, metavar="N", help="list the N costliest kernels"
    )
    parser.add_argument("--write", action="store_true", help="write docs/speed/accelerator.csv")
    options = parser.parse_args()
    is_full = not (options.topics or options.only)
    if options.write and not is_full:
        parser.error("--write replaces the whole table, so it takes no topic and no --only")
    jax.config.update("jax_platforms", "cpu")
    cases = report.chosen_cases(parser, options)

    print(f"Compiled for an H100 by jax {jax.__version__}. Pairs are ours / the peer's, in MiB.")
    print(LINE.format("", "kernels", "traffic", "floor", "temporaries", ""))
    lines, failures = [], [f"{name} has no row" for name in (rows.missing() if is_full else ())]
    for case in cases:
        try:
            figures, overruns = judge(case, options.explain)
        except Exception as error:
            error.add_note(f"This happened in the row {case.label}.")
            raise
        lines.append(figures)
        failures += [f"{case.label}: {overrun}" for overrun in overruns]
    if options.write:
        report.write_csv(report.PAGES / "accelerator.csv", lines)
    if failures:
        sys.exit("\n".join(["Failed:", *failures]))
    print(f"All {len(lines)} lines are within their budgets.")


if __name__ == "__main__":
    main()
