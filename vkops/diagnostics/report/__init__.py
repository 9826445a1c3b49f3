"""The report, which gathers what can be learnt of a device in a few minutes into one document."""
