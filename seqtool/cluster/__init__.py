"""Spreads a run to one output over several processes, which pass rows through a shared spill folder."""
