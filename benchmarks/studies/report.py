"""Turns the studies' rows into a CSV file, a chart, and tables between a page's markers."""

import csv

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import table

# The 97.5th percentile of Student's t with four degrees of freedom, as there are five seeds.
T = 2.776


def group(rows, study):
    """{task: {arm: {column: its values over the seeds}}} for one study."""
    tasks = {}
    for row in rows:
        if row["study"] == study:
            columns = tasks.setdefault(row["task"], {}).setdefault(row["arm"], {})
            for name, value in row.items():
                columns[name] = np.append(columns.get(name, []), value)
    return tasks


def gain(arm, plain):
    """The mean gain in points of accuracy, and half its 95% interval, with the seeds paired."""
    gains = 100 * (arm["accuracy"] - plain["accuracy"])
    return gains.mean(), T * gains.std(ddof=1) / np.sqrt(len(gains))


def accuracy(arm):
    return f"{100 * arm['accuracy'].mean():.1f} ± {100 * arm['accuracy'].std(ddof=1):.1f}"


def recipes(rows):
    for task, arms in group(rows, "recipes").items():
        for title, arm in arms.items():
            errors = (100 * arm[name].mean() for name in ("calibration", "scaled calibration"))
            is_plain = title == "Plain"
            yield {
                "Task": task if is_plain else "",
                "Arm": title,
                "Epochs": f"{arm['epochs'].mean():.0f}",
                "Accuracy, %": accuracy(arm),
                "Gain": ""
                if is_plain
                else "**{:+.1f}** ± {:.1f}".format(*gain(arm, arms["Plain"])),
                "Loss": f"{arm['loss'].mean():.3f} → {arm['scaled loss'].mean():.3f}",
                "Calibration error, %": "{:.1f} → {:.1f}".format(*errors),
            }


def stopping(rows):
    lines = {}
    for task, arms in group(rows, "stopping").items():
        data = task.split(",")[0]
        for title, arm in arms.items():
            lines.setdefault(title, {"Rule": title}).update(
                {
                    f"{data}: accuracy, %": accuracy(arm),
                    f"{data}: loss": f"{arm['loss'].mean():.2f}",
                    f"{data}: epochs": f"{arm['epochs'].mean():.0f}",
                }
            )
    return lines.values()


def chart(rows, path):
    tasks = group(rows, "techniques")
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for axes, (task, arms) in zip(figure.subplots(1, len(tasks)), tasks.items(), strict=True):
        plain = arms.pop("Plain")
        gains = sorted((*gain(arm, plain), title) for title, arm in arms.items())
        for mean, margin, title in gains:
            colour = "tab:blue" if abs(mean) > margin else "tab:gray"
            axes.errorbar([mean], [title], xerr=margin, fmt="o", color=colour, capsize=3)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.grid(axis="y", alpha=0.3)
        axes.set_title(f"{task} (plain: {plain['accuracy'].mean():.1%})", fontsize=11)
        axes.set_xlabel("Gain in test accuracy, points")
    figure.savefig(path, dpi=100)


def write(rows, folder):
    """Writes evidence.csv and images/evidence.png, and rewrites the tables of evidence.md."""
    with (folder / "evidence.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({name: _short(value) for name, value in row.items()})
    chart(rows, folder / "images" / "evidence.png")
    text = (folder / "evidence.md").read_text("utf-8")
    for lines in (recipes, stopping):
        opening, closing = f"<!-- {lines.__name__} -->", f"<!-- /{lines.__name__} -->"
        before, after = text.split(opening)[0], text.split(closing)[1]
        text = f"{before}{opening}\n{table([*lines(rows)])}\n{closing}{after}"
    (folder / "evidence.md").write_text(text, "utf-8")


def _short(value):
    return value if isinstance(value, str) else f"{value:.4g}"
