"""What excitation systems share: the voltage error, rate feedback, and the DC exciter."""

from tsadaemon.grid.engine.signals import Feedback, State, Value, at_start, if_positive
from tsadaemon.grid.engine.unit import Parameters, Unit
from tsadaemon.grid.models.blocks import lag, lead_lag, saturation, washout


def voltage_error(unit: Unit, tr: Value, steady: Value, stabilised: bool = True) -> Value:
    """Vref - Vc + Vs, with the reference set so that it starts at `steady`."""
    measured = lag(unit.v, tr) - (unit.vs if stabilised else 0.0)
    return at_start(measured + steady) - measured


def rate_feedback(p: Parameters, signal: Value) -> Value:
    return washout(signal, p.kf, p.tf) if p.kf else 0.0


def dc_exciter(p: Parameters, unit: Unit, lead_lag_s: tuple[Value, Value], supply: Value) -> Value:
    """A regulator, whose limits follow its `supply` voltage, driving a saturating DC machine."""

    def saturated(efd: Value) -> Value:
        return saturation(efd, p.e1, p.se1, p.e2, p.se2)

    # A zero asks for the value to be worked out: KE so that the regulator starts at rest, and VRMAX so
    # that the exciter just reaches E2.
    ke = p.ke or -saturated(unit.efd_start) / unit.efd_start
    vrmax = p.vrmax or (p.se2 + if_positive(p.ke, p.ke, 0.0)) * p.e2
    vrmin = p.vrmin if p.vrmax else -vrmax

    efd, damping = State(unit.efd_start), Feedback(0.0)
    needed = ke * efd + saturated(efd)
    error = voltage_error(unit, p.tr, needed / p.ka) - damping
    regulator = lag(p.ka * lead_lag(error, *lead_lag_s), p.ta, (vrmin * supply, vrmax * supply))
    efd.rate = (regulator - needed) / p.te
    damping.connect(rate_feedback(p, efd))
    return efd
