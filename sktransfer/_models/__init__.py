"""The four families of network, as arrays, and how each one starts and learns."""
