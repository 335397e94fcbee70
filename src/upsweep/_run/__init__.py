"""Running jobs: the protocol of a runner, and the runners that hand memory to a back end."""
