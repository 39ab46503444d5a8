from .folder import is_simulated as is_simulated
from .folder import simulate as simulate
from .folder import simulate_once as simulate_once
from .settings import Simulation as Simulation
