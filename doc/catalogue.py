"""A Sphinx extension that writes the catalogue of transfer functions from their classes."""

import inspect
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

import sktransfer
from sktransfer.plot import plot_transfer
from sktransfer.transfer import available_transfers, get_transfer

HEADER = """Catalogue
=========

N is the number of features, sigma the logistic function, and I = W.x + theta. Equation
numbers are Duch and Jankowski's. The pictures show one unit over one and two features.
:doc:`/transfers` compares the functions.
"""
FAMILIES = ("BiradialRBF", "IncNet", "TAMLP", "FSM")
FIRST_EXAMPLES = ["quick_start", "units_and_rules", "medical_rules", "atlas"]


def reading_order(path: str) -> tuple[int, str]:
    """Return an example's place in the gallery."""
    name = Path(path).stem
    return [*FIRST_EXAMPLES, name].index(name), name


def draw(name: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 2.6), layout="constrained")
    for n_features, ax in enumerate(figure.subplots(1, 2), 1):
        plot_transfer(name, n_features, ax=ax).set_title("")
    figure.savefig(path)


def entry(name: str) -> str:
    kind = type(get_transfer(name))
    formula, *rest = inspect.getdoc(kind).split("\n\n")
    notes = [part for part in rest[:1] if "\n---" not in part]
    takers = [
        family
        for family in FAMILIES
        if name in available_transfers(getattr(sktransfer, f"{family}Classifier"))
    ]
    traits = [trait for trait in ("local", "separable") if getattr(kind, trait)]
    source = f"equation {kind.equation}" if kind.equation.isdigit() else kind.equation
    return "\n\n".join(
        [
            f"{name}\n{'-' * len(name)}",
            ".. code-block:: text\n\n"
            + textwrap.indent(textwrap.fill(formula, 76), "   "),
            *notes,
            f".. image:: {name}.png\n   :alt: One {name} unit",
            f":class:`~sktransfer.transfer.{kind.__name__}`; in the paper: "
            f"{'; '.join([source, *traits])}. For {', '.join(takers)}.\n",
        ]
    )


def write_catalogue(app) -> None:
    folder = Path(app.srcdir) / "generated"
    folder.mkdir(exist_ok=True)
    names = available_transfers()
    for name in names:
        draw(name, folder / f"{name}.png")
    (folder / "catalogue.rst").write_text("\n".join([HEADER, *map(entry, names)]))
    classes = [type(get_transfer(name)).__name__ for name in names]
    (folder / "transfer_classes.rst").write_text(
        "Built-in transfer classes\n=========================\n\n"
        ".. currentmodule:: sktransfer.transfer\n\n"
        + "".join(f".. autoclass:: {name}\n\n" for name in classes)
    )


def setup(app) -> None:
    app.connect("builder-inited", write_catalogue)
