"""DDPM: windows as colour images, more unstable ones from a diffusion model, and a CNN."""

from tsadaemon.studies.ddpm.study import run

__all__ = ["run"]
