"""The networks that the benchmarks time, each written for MindSpore and for its peers. table.py lists them."""
