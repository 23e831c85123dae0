"""
An atlas of the transfer functions
==================================

One unit of each function over two features, from low (dark) to high (bright). The
:doc:`catalogue </generated/catalogue>` has the formulas.
"""

import matplotlib.pyplot as plt

from sktransfer.plot import plot_transfer
from sktransfer.transfer import available_transfers


def atlas(names, title):
    n_columns = -(-len(names) // 3)
    figure = plt.figure(figsize=(2.2 * n_columns, 7.2), layout="constrained")
    for k, name in enumerate(names, 1):
        ax = plot_transfer(name, colorbar=False, ax=figure.add_subplot(3, n_columns, k))
        ax.label_outer()
    figure.suptitle(title, weight="bold")


# %%
# A local unit vanishes far from its centre, so it changes a prediction only nearby.

atlas(available_transfers(local=True), "Local")

# %%
# The others divide the whole space, or grow without bound.

atlas(available_transfers(local=False), "Not local")
plt.show()
