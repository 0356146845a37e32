from crossbar_sim.models.conversion import convert
