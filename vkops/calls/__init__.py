"""The path of a public call: its checks, its graph, its plan and its run.

Nothing here knows any particular operator.
"""
