"""Times the extension beside what a user would run instead, on servers of its own. `make bench` runs it.

ONLY=name,…   these workloads alone; `shapes` stands for all the shapes
SCALE=0.1     that share of the rows

A whole run at full scale draws the chart in docs/. Any other draws it in target/.
"""
