"""From a public call to a result: checks, a graph, its plan and the run. It knows no family."""
