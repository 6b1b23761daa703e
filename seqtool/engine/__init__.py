"""Runs a plan: from an input, through the stages on a device, to an output."""
