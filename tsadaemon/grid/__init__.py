"""PSS/E cases, power flow, machine models, the simulator and the PMU model."""
